// Package permission lists the subjects and streams that each bus user may use.
package permission
