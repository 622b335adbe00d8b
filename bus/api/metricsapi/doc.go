// Package metricsapi defines the messages, subjects and stores of the metrics service.
package metricsapi
