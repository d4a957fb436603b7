package xlsx

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Excel's own parts are about ten elements deep.
const maxDepth = 100

// part walks one XML file of a workbook, once, and keeps none of it. It knows elements by their local names, so
// prefixes and the namespaces of strict OOXML make no difference.
//
// After an error it has no more elements, so a caller checks err once, when its loops have ended.
type part struct {
	name    string
	meter   *tokenMeter
	decoder *xml.Decoder
	// open names the elements that have started and not ended.
	open []string
	err  error
}

func newPart(name string, content io.Reader) *part {
	meter := &tokenMeter{content: transform.NewReader(content, unicode.BOMOverride(transform.Nop))}
	decoder := xml.NewDecoder(meter)
	decoder.CharsetReader = declaredEncoding
	return &part{name: name, meter: meter, decoder: decoder}
}

func declaredEncoding(label string, content io.Reader) (io.Reader, error) {
	if strings.HasPrefix(strings.ToLower(label), "utf") {
		return content, nil // UTF-16 has been decoded already, by its byte order mark.
	}
	encoding, err := htmlindex.Get(label)
	if err != nil {
		return nil, err
	}
	return encoding.NewDecoder().Reader(content), nil
}

// fail keeps the first error, as later ones follow from it.
func (p *part) fail(cause error) {
	if p.err == nil {
		p.err = fmt.Errorf("the workbook's part %s cannot be read: %.300w", p.name, cause)
	}
}

// token gives nil at the part's end, and after an error.
func (p *part) token() xml.Token {
	if p.err != nil {
		return nil
	}
	p.meter.reset()
	token, err := p.decoder.RawToken()
	switch token := token.(type) {
	case xml.StartElement:
		p.open = append(p.open, token.Name.Local)
		if len(p.open) > maxDepth {
			err = fmt.Errorf("its XML is nested over %d deep", maxDepth)
		}
	case xml.EndElement:
		if len(p.open) == 0 || p.open[len(p.open)-1] != token.Name.Local {
			err = fmt.Errorf("its XML has a misplaced </%s>", token.Name.Local)
		} else {
			p.open = p.open[:len(p.open)-1]
		}
		if err == nil && len(p.open) == 0 {
			_, err = io.Copy(io.Discard, p.meter.content) // The zip reader checks a part's sum only at its end.
		}
	}
	switch {
	case err == nil:
		return token
	case !errors.Is(err, io.EOF):
		p.fail(err)
	case len(p.open) > 0:
		p.fail(fmt.Errorf("its XML is cut short, inside <%s>", p.open[len(p.open)-1]))
	}
	return nil
}

// root gives the outermost element. That of an empty part has no name and no children.
func (p *part) root() element {
	root, _ := p.child(element{})
	return root
}

// child moves to a parent's next child, past whatever is left of the one before.
func (p *part) child(parent element) (_ element, found bool) {
	for len(p.open) >= parent.depth {
		switch token := p.token().(type) {
		case nil:
			return element{}, false
		case xml.StartElement:
			if p.isChildOf(parent) {
				return element{name: token.Name.Local, attributes: token.Attr, depth: len(p.open)}, true
			}
		}
	}
	return element{}, false
}

// isChildOf judges the element that has just started. A writer may offer content twice: as a Choice for its own
// program, and as a Fallback for all others. Only the Fallback's content counts, as if it stood in their place.
func (p *part) isChildOf(parent element) bool {
	below := p.open[parent.depth:]
	for len(below) > 2 && below[0] == "AlternateContent" && below[1] == "Fallback" {
		below = below[2:]
	}
	return len(below) == 1 && below[0] != "AlternateContent"
}

func (p *part) children(parent element) iter.Seq[element] {
	return func(yield func(element) bool) {
		for {
			e, found := p.child(parent)
			if !found || !yield(e) {
				return
			}
		}
	}
}

// text reads the characters of the element that has just started.
func (p *part) text(e element) string {
	var text strings.Builder
	for len(p.open) >= e.depth {
		switch token := p.token().(type) {
		case nil:
			return ""
		case xml.CharData:
			text.Write(token)
		}
		if text.Len() > maxTextBytes {
			p.fail(errLongText)
		}
	}
	return text.String()
}
