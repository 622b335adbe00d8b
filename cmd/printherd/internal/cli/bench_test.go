package cli

import (
	"testing"

	"github.com/alecthomas/kong"
)

// BenchmarkCommandParsing parses "status" with the grammar of every command and with that of selectGrammar.
func BenchmarkCommandParsing(b *testing.B) {
	runVariant := func(name string, createParser func() *kong.Kong) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := createParser().Parse([]string{"status"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	runVariant("plain", NewParser)
	runVariant("optimized", func() *kong.Kong { return newParser(selectGrammar("status").Addr().Interface()) })
}
