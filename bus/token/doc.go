// Package token signs and verifies the single-use token of a printer command, and sends a signed command.
package token
