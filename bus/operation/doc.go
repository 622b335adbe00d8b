// Package operation declares, serves and calls operations.
//
// A service declares an operation once. The MCP tool, the HTTP route, the CLI call and the reference page are generated
// from that declaration, and every call passes the broker.
package operation
