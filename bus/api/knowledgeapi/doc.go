// Package knowledgeapi defines the messages, subjects and stores of the knowledge service.
package knowledgeapi
