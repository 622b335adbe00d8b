// Package store provides durable key-value and object stores, leader election and fenced writes.
//
// A write to a [Bucket] is on disk before it is acknowledged. One service owns and writes a bucket, and others may have
// permission to watch it.
package store
