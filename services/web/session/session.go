// Package session stores the wall's one-time sign-in links and browser sessions.
//
// Each maps to one API token and has no permissions of its own: the resolved token must still be authenticated, so
// revoking a token invalidates its sessions. The token is stored encrypted under the secret of the link or cookie. That
// secret is not stored, so a copy of the store cannot be used to sign in.
package session

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/store"
	"github.com/printherd/printherd/bus/wire"
)

// LinkTTL is the lifetime of a sign-in link, and TTL is the lifetime of a session.
const (
	LinkTTL = 15 * time.Minute
	TTL     = 90 * 24 * time.Hour
)

// LinkPath is the URL path prefix of a link. The secret follows it.
const LinkPath = "/sign-in/"

const linkKind, sessionKind = "link", "session"

type record struct {
	SealedToken []byte    `json:"sealed"`
	TokenDigest string    `json:"owner"`
	ExpiresAt   time.Time `json:"expires_at"`
}

// Store persists links and sessions.
type Store struct {
	conn    *bus.Conn
	records *store.Store[record]
}

// Open returns the session store on conn, the web service's connection.
func Open(ctx context.Context, conn *bus.Conn) (*Store, error) {
	records, err := store.Bucket[record](webapi.SessionsBucket).Open(ctx, conn, TTL)
	return &Store{conn, records}, err
}

// CreateLink returns a new one-time sign-in link under publicURL for token, which expires after LinkTTL.
func (s *Store) CreateLink(ctx context.Context, publicURL, token string) (webapi.SignInLink, error) {
	expiresAt := time.Now().Add(LinkTTL)
	secret, err := s.putRecord(ctx, linkKind, token, expiresAt)
	return webapi.SignInLink{URL: publicURL + LinkPath + secret, ExpiresAt: expiresAt}, err
}

// RedeemLink deletes the link of secret and returns its token. Exactly one of several concurrent calls succeeds.
func (s *Store) RedeemLink(ctx context.Context, secret string) (string, error) {
	token, revision, err := s.getRecord(ctx, linkKind, secret)
	if err != nil {
		return "", err
	}
	err = s.records.KV.Delete(ctx, buildKey(linkKind, secret), jetstream.LastRevision(revision))
	if errors.Is(err, jetstream.ErrKeyExists) {
		return "", newInvalidSecretError(linkKind)
	} else if err != nil {
		return "", store.WrapError("redeem the link", err)
	}
	return token, nil
}

// CreateSession creates a session for token and returns the cookie's secret.
func (s *Store) CreateSession(ctx context.Context, token string) (string, error) {
	return s.putRecord(ctx, sessionKind, token, time.Now().Add(TTL))
}

// ResolveToken returns the token of the session identified by secret.
func (s *Store) ResolveToken(ctx context.Context, secret string) (string, error) {
	token, _, err := s.getRecord(ctx, sessionKind, secret)
	return token, err
}

// DeleteSession deletes the session identified by secret.
func (s *Store) DeleteSession(ctx context.Context, secret string) error {
	return s.records.Delete(ctx, buildKey(sessionKind, secret))
}

// DeleteByToken deletes the sessions and unused links of token, and returns their count.
func (s *Store) DeleteByToken(ctx context.Context, token string) (deletedCount int, err error) {
	records, err := s.records.LoadAll(ctx)
	for key, r := range records {
		if err == nil && r.TokenDigest == computeDigest(token) && time.Now().Before(r.ExpiresAt) {
			err = s.records.Delete(ctx, key)
			deletedCount++
		}
	}
	return deletedCount, err
}

func (s *Store) putRecord(ctx context.Context, kind, token string, expiresAt time.Time) (string, error) {
	secret := rand.Text()
	aead, err := newAEAD(secret)
	if err != nil {
		return "", err
	}
	return secret, s.records.Put(ctx, buildKey(kind, secret), record{
		SealedToken: aead.Seal(nil, nil, []byte(token), nil),
		TokenDigest: computeDigest(token),
		ExpiresAt:   expiresAt,
	})
}

func (s *Store) getRecord(ctx context.Context, kind, secret string) (token string, revision uint64, err error) {
	entry, err := s.records.KV.Get(ctx, buildKey(kind, secret))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return "", 0, newInvalidSecretError(kind)
	} else if err != nil {
		return "", 0, store.WrapError("read the "+kind, err)
	}
	aead, err := newAEAD(secret)
	if err != nil {
		return "", 0, err
	}
	var r record
	if wire.Unmarshal(entry.Value(), &r) != nil || time.Now().After(r.ExpiresAt) {
		return "", 0, newInvalidSecretError(kind)
	}
	plaintext, err := aead.Open(nil, nil, r.SealedToken, nil)
	return string(plaintext), entry.Revision(), store.WrapError("decrypt the "+kind, err)
}

func newInvalidSecretError(kind string) error {
	reason := map[string]string{
		linkKind:    "This link was already used, or has expired.",
		sessionKind: "The session has expired or was revoked.",
	}[kind]
	return errcode.Errorf(errcode.Unauthorized, "%s Run `printherd login` for a new link.", reason)
}

func newAEAD(secret string) (cipher.AEAD, error) {
	sealingKey := sha256.Sum256([]byte("seal " + secret))
	block, err := aes.NewCipher(sealingKey[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func buildKey(kind, secret string) string { return kind + "." + computeDigest(secret) }

func computeDigest(secret string) string {
	sum := sha256.Sum256([]byte("name " + secret))
	return hex.EncodeToString(sum[:])
}
