// Package inventoryapi defines the messages, subjects and stores of the inventory service.
package inventoryapi
