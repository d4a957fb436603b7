package stream

import (
	"encoding/base64"
	"time"

	"github.com/go-json-experiment/json"
)

// tokenLife is how long an iterator or a NextToken can be used.
const tokenLife = 5 * time.Minute

// token is what an iterator and a NextToken of ListShards share. They carry all their state, so the store keeps nothing for a reader.
type token struct {
	Stream   string
	Serial   int
	IssuedAt instant
}

func (s *stream) newToken() token { return token{s.name, s.serial, now()} }

func (t token) hasExpired() bool { return now() >= t.IssuedAt.add(tokenLife) }

// checkToken refuses a token of another stream, or of an earlier one of this name.
func (s *stream) checkToken(t token) error {
	switch {
	case t.Stream != s.name:
		return invalid("The token is of stream %s, and not of stream %s.", t.Stream, s.name)
	case t.Serial != s.serial:
		return notFound("The token is of an earlier stream %s, which was deleted.", s.name)
	}
	return nil
}

func encode[Token any](t Token) string {
	text, _ := json.Marshal(t) // A token holds only numbers, and strings that came as JSON.
	return base64.StdEncoding.EncodeToString(text)
}

func decode[Token any](member, encoded string) (t Token, _ error) {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(text, &t, json.RejectUnknownMembers(true)) != nil {
		return t, invalid("Invalid %s.", member)
	}
	return t, nil
}
