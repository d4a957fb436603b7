package service

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/retry"
)

// secretLifetime is how soon a rotated secret is picked up at the latest.
const secretLifetime = 5 * time.Minute

// Secrets returns the text of a secret in Secrets Manager.
type Secrets func(ctx context.Context, id string) (string, error)

// HeaderReference matches ${env:NAME}, ${secret:ID} and ${secret:ID#KEY}.
var HeaderReference = regexp.MustCompile(`\$\{(env|secret):([^}#]+)(?:#([^}]+))?\}`)

// headers resolves the references in header values.
type headers struct {
	templates map[string]string
	secrets   Secrets
	latest    atomic.Pointer[resolved]
}

// resolved is the headers as they are sent, with a redactor for the secrets in them.
type resolved struct {
	values   map[string]string
	redactor redactor
	at       time.Time
}

func newHeaders(templates map[string]string, secrets Secrets) (*headers, error) {
	for name, template := range templates {
		for _, reference := range HeaderReference.FindAllStringSubmatch(template, -1) {
			if reference[1] == "env" && strings.TrimSpace(os.Getenv(reference[2])) == "" {
				return nil, fmt.Errorf("the service's header %s needs the environment variable %s, which is not set", name, reference[2])
			}
		}
	}
	return &headers{templates: templates, secrets: secrets}, nil
}

// current is empty until the first refresh.
func (h *headers) current() *resolved {
	if latest := h.latest.Load(); latest != nil {
		return latest
	}
	return new(resolved)
}

func (h *headers) refresh(ctx context.Context, now bool) error {
	if time.Since(h.current().at) < secretLifetime && !now {
		return nil
	}
	values := map[string]string{}
	var hidden []string
	for name, template := range h.templates {
		var pairs []string
		for _, reference := range HeaderReference.FindAllStringSubmatch(template, -1) {
			value, err := h.lookUp(ctx, reference[1], reference[2], reference[3])
			if err != nil {
				return fmt.Errorf("the service's header %s: %w", name, err)
			}
			pairs, hidden = append(pairs, reference[0], value), append(hidden, value)
		}
		values[name] = strings.NewReplacer(pairs...).Replace(template)
		if strings.ContainsFunc(values[name], unicode.IsControl) {
			return retry.Fault(fmt.Errorf("the service's header %s contains a control character", name), "remove it from the header's value")
		}
	}
	h.latest.Store(&resolved{values, newRedactor(hidden), time.Now()})
	return nil
}

func (h *headers) lookUp(ctx context.Context, kind, id, key string) (string, error) {
	if kind == "env" {
		return strings.TrimSpace(os.Getenv(id)), nil
	}
	text, err := h.secrets(ctx, id)
	if err != nil {
		return "", err
	}
	if key != "" {
		var members map[string]any
		// Ignore the error, which would quote the secret. Bad JSON gives empty text, which is refused below.
		_ = json.Unmarshal([]byte(text), &members)
		text, _ = members[key].(string)
	}
	text = strings.TrimSpace(text)
	if text == "" {
		empty := fmt.Errorf("secret %s has no text, or none under the key %q", id, key)
		return "", retry.Fault(empty, "store the value as a string, or as a JSON object with that key")
	}
	return text, nil
}
