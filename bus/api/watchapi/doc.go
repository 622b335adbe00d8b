// Package watchapi defines the messages, subjects and stores of the watch service.
package watchapi
