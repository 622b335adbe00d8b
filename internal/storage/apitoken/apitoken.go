// Package apitoken stores the named bearer tokens of a data directory. Only their hashes are listed. Tokens are managed
// through the directory and not through an operation, so that no caller can create one; changes apply to a running farm
// immediately.
package apitoken

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/printherd/printherd/internal/storage/datadir"
)

// Pattern matches any bearer token, so that tokens can be redacted from a log.
const Pattern = `phk_[a-z2-7]{26}`

// Token is a listed token, without its secret.
type Token struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	SHA256    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
}

// Store holds the tokens of one data directory.
type Store struct {
	directory string

	mu             sync.Mutex
	cachedFileInfo fs.FileInfo
	tokens         []Token
}

// Open returns the token store of directory. On first use it creates a token for each role, saved as ROLE.token.
func Open(directory string) (*Store, error) {
	store := &Store{directory: directory}
	if _, err := os.Stat(store.getListPath()); err == nil {
		return store, nil
	}
	return store, store.updateTokens(func(tokens []Token) ([]Token, error) {
		if tokens != nil {
			return tokens, nil
		}
		for _, role := range []string{"operator", "agent", "viewer"} {
			secret, token := generateToken(role, role)
			if err := datadir.WriteFile(GetTokenPath(directory, role), []byte(secret+"\n")); err != nil {
				return nil, err
			}
			tokens = append(tokens, token)
		}
		return tokens, nil
	})
}

// GetTokenPath returns the path in directory at which Open saves the initial token of role.
func GetTokenPath(directory, role string) string { return filepath.Join(directory, role+".token") }

func (s *Store) getListPath() string { return filepath.Join(s.directory, "tokens.json") }

// LoadAll returns the tokens that are currently on disk.
func (s *Store) LoadAll() ([]Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.getListPath())
	if err != nil {
		return nil, err
	}
	if s.cachedFileInfo != nil && os.SameFile(info, s.cachedFileInfo) &&
		info.ModTime().Equal(s.cachedFileInfo.ModTime()) &&
		info.Size() == s.cachedFileInfo.Size() {
		return s.tokens, nil
	}
	data, err := os.ReadFile(s.getListPath())
	if err != nil {
		return nil, err
	}
	tokens := []Token{}
	if err := json.Unmarshal(data, &tokens); err != nil {
		return nil, fmt.Errorf("decode the token list %s: %w", s.getListPath(), err)
	}
	s.cachedFileInfo, s.tokens = info, tokens
	return tokens, nil
}

// Find returns the token with this secret.
func (s *Store) Find(secret string) (token Token, found bool, err error) {
	tokens, err := s.LoadAll()
	digest := hashSecret(secret)
	if i := slices.IndexFunc(tokens, func(t Token) bool { return t.SHA256 == digest }); i >= 0 {
		return tokens[i], true, nil
	}
	return Token{}, false, err
}

// Create adds a token called name with role, and returns its secret, which cannot be retrieved later.
func (s *Store) Create(name, role string) (string, error) {
	secret, token := generateToken(name, role)
	return secret, s.updateTokens(func(tokens []Token) ([]Token, error) {
		if slices.ContainsFunc(tokens, func(t Token) bool { return strings.EqualFold(t.Name, name) }) {
			return nil, fmt.Errorf("a token named %q already exists; revoke it first, or choose another name", name)
		}
		return append(tokens, token), nil
	})
}

// Revoke removes the token called name.
func (s *Store) Revoke(name string) error {
	return s.updateTokens(func(tokens []Token) ([]Token, error) {
		i := slices.IndexFunc(tokens, func(t Token) bool { return t.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown token name %q; `printherd token list` lists the names", name)
		}
		return slices.Delete(tokens, i, i+1), nil
	})
}

func (s *Store) updateTokens(mutate func([]Token) ([]Token, error)) error {
	lock := flock.New(filepath.Join(s.directory, "tokens.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock the token list in %s: %w", s.directory, err)
	}
	defer lock.Close()
	tokens, err := s.LoadAll()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	tokens, err = mutate(slices.Clone(tokens))
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(tokens, "", "  ")
	if err != nil {
		return err
	}
	return datadir.Rewrite(s.getListPath(), data)
}

func generateToken(name, role string) (string, Token) {
	secret := "phk_" + strings.ToLower(rand.Text())
	return secret, Token{Name: name, Role: role, SHA256: hashSecret(secret), CreatedAt: time.Now().UTC()}
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
