package supervisor

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/connectorsapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/token"
	"github.com/printherd/printherd/bus/wire"
)

const (
	// usedTokenTTL is how long a used token is stored. It exceeds a token's lifetime by a margin, so that setting the
	// clock back does not make the token valid again.
	usedTokenTTL = 24 * time.Hour
	// stopStoreTimeout is the maximum wait for the store by a command that stops a printer.
	stopStoreTimeout = 250 * time.Millisecond
)

// usedTokenStore enforces that each token is used only once.
type usedTokenStore struct {
	store *store.Store[wire.None]

	mu sync.Mutex
	// stopTokenExpiries holds the unexpired tokens of stop commands, which may have been executed without a store
	// write.
	stopTokenExpiries map[string]time.Time
}

func openUsedTokenStore(ctx context.Context, conn *bus.Conn) (*usedTokenStore, error) {
	store, err := store.Bucket[wire.None](connectorsapi.UsedTokensBucket).Open(ctx, conn, usedTokenTTL)
	return &usedTokenStore{store: store, stopTokenExpiries: map[string]time.Time{}}, err
}

func (s *usedTokenStore) consumeToken(ctx context.Context, claims token.Claims, isStop bool) error {
	errAlreadyUsed := errcode.Errorf(
		errcode.BadToken,
		"the token %s was already used; call the operation again",
		claims.ID,
	)
	if isStop {
		if !s.recordStopToken(claims) {
			return errAlreadyUsed
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stopStoreTimeout)
		defer cancel()
	}
	switch err := s.store.Create(ctx, claims.ID, wire.None{}); {
	case errcode.CodeOf(err) == errcode.Conflict:
		return errAlreadyUsed
	case err != nil && !isStop:
		// The code is not errcode.Refused, which for a retried start command would imply that the command was never
		// sent.
		return errcode.Errorf(
			errcode.Unavailable,
			"the command was not sent, because token %s could not be recorded as used: %v",
			claims.ID,
			err,
		)
	}
	return nil
}

// recordStopToken adds the token of claims to stopTokenExpiries, and reports whether this is its first use.
func (s *usedTokenStore) recordStopToken(claims token.Claims) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, wasUsed := s.stopTokenExpiries[claims.ID]
	maps.DeleteFunc(
		s.stopTokenExpiries,
		func(_ string, expiry time.Time) bool { return time.Since(expiry) > token.TTL },
	)
	s.stopTokenExpiries[claims.ID] = claims.ExpiresAt
	return !wasUsed
}
