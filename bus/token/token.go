package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"strings"
	"time"

	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/bus/wire"
)

// TTL is how long a token is valid after Sign. The command must reach its connector within TTL.
const TTL = time.Minute

// Claims is the content of a token besides its command.
type Claims struct {
	// ID is the value that the connector records as used.
	ID        string    `json:"id"`
	ExpiresAt time.Time `json:"expires_at"`
	// Actor is the role that authorized the command. It is the operator role if an operator approved the command.
	Actor access.Role `json:"actor"`
}

// Sign returns command with a single-use token for exactly that command, signed with key. The token names actor, and
// expires TTL after now.
func Sign(key ed25519.PrivateKey, command printer.Command, actor access.Role, now time.Time) (SignedCommand, error) {
	claims, err := wire.Marshal(Claims{ID: rand.Text(), ExpiresAt: now.Add(TTL), Actor: actor})
	if err != nil {
		return SignedCommand{}, err
	}
	message, err := buildSignedMessage(claims, command)
	if err != nil {
		return SignedCommand{}, err
	}
	encode := base64.RawURLEncoding.EncodeToString
	return SignedCommand{Command: command, Token: encode(claims) + "." + encode(ed25519.Sign(key, message))}, nil
}

// Verify returns the token's claims if key verifies its signature for s.Command and it has not expired at now. The
// connector checks whether it was already used.
func (s SignedCommand) Verify(key ed25519.PublicKey, now time.Time) (Claims, error) {
	encodedClaims, encodedSignature, _ := strings.Cut(s.Token, ".")
	claimBytes, claimsErr := base64.RawURLEncoding.DecodeString(encodedClaims)
	signature, signatureErr := base64.RawURLEncoding.DecodeString(encodedSignature)
	message, err := buildSignedMessage(claimBytes, s.Command)
	var claims Claims
	if claimsErr != nil || signatureErr != nil || err != nil || !ed25519.Verify(key, message, signature) ||
		wire.Unmarshal(claimBytes, &claims) != nil {
		return Claims{}, errcode.Errorf(
			errcode.BadToken,
			"token is missing, malformed or not signed for this command (%.64q on printer %.64q); call the "+
				"operation through the broker",
			s.Command.Kind,
			s.Command.PrinterID,
		)
	}
	if !now.Before(claims.ExpiresAt) {
		return Claims{}, errcode.Errorf(
			errcode.BadToken,
			"token expired at %s; retry the operation, and check that the clocks of the farm's hosts are synchronized",
			claims.ExpiresAt.Format(time.RFC3339),
		)
	}
	return claims, nil
}

// buildSignedMessage returns the bytes to sign for claims and command. They begin with a domain separation label, so
// that a signed job authorization is never valid as a token.
func buildSignedMessage(claims []byte, command printer.Command) ([]byte, error) {
	encoded, err := wire.Marshal(command)
	return []byte("printherd command\n" + string(claims) + "\n" + string(encoded)), err
}

// SignedCommand is a Command with the token that permits it.
type SignedCommand struct {
	Command printer.Command `json:"command"`
	Token   string          `json:"token"`
}
