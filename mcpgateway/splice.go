package mcpgateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"net/http"
	"sync/atomic"

	"github.com/printherd/printherd/bus/wire"
)

// minSpliceBytes is the minimum size of a result that is spliced. Above this size, encoding in mcp-go costs more than
// the call itself.
const minSpliceBytes = 16 << 10

// splicer replaces a placeholder that mcp-go wrote in an HTTP response with a large result. mcp-go would rescan the
// result at each nesting level, which for a farm-wide status takes longer than the rest of the call. It writes each
// message in a single Write. BenchmarkLargeResponse compares both paths.
type splicer struct {
	http.ResponseWriter
	deferred atomic.Pointer[deferredResult]
}

type deferredResult struct {
	placeholder string
	result      wire.RawJSON
}

type splicerKey struct{}

func withSplicing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := &splicer{ResponseWriter: w}
		next.ServeHTTP(s, r.WithContext(context.WithValue(r.Context(), splicerKey{}, s)))
	})
}

// deferResult returns the text and the structured content to pass to mcp-go for result: placeholders if it will be
// spliced, and otherwise result itself.
func deferResult(ctx context.Context, result wire.RawJSON) (text string, structured wire.RawJSON) {
	if s, isHTTP := ctx.Value(splicerKey{}).(*splicer); isHTTP && len(result) >= minSpliceBytes {
		if deferred := (&deferredResult{rand.Text(), result}); s.deferred.CompareAndSwap(nil, deferred) {
			return deferred.placeholder, wire.RawJSON(`["` + deferred.placeholder + `"]`)
		}
	}
	return string(result), result
}

func (s *splicer) Write(message []byte) (int, error) {
	deferred := s.deferred.Load()
	if deferred == nil {
		return s.ResponseWriter.Write(message)
	}
	output := make([]byte, 0, len(message)+len(deferred.result)*5/2)
	remaining := message
	for {
		before, after, found := bytes.Cut(remaining, []byte(`"`+deferred.placeholder+`"`))
		switch isStructured := bytes.HasSuffix(before, []byte("[")); {
		case !found:
			_, err := s.ResponseWriter.Write(append(output, remaining...))
			return len(message), err
		case isStructured:
			output = append(append(output, before[:len(before)-1]...), deferred.result...)
			remaining = after[1:]
		default:
			// cannot fail: a result is valid UTF-8
			output, _ = jsontext.AppendQuote(append(output, before...), deferred.result)
			remaining = after
		}
	}
}

// Flush implements http.Flusher, which mcp-go requires for streaming.
func (s *splicer) Flush() { _ = http.NewResponseController(s.ResponseWriter).Flush() }

// Unwrap returns the underlying writer for http.ResponseController.
func (s *splicer) Unwrap() http.ResponseWriter { return s.ResponseWriter }
