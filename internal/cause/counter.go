package cause

import (
	"fmt"
	"strings"
)

const counterClause = "; the counter's item is "

// NamingCounter is the clause that ends the message of a counter's failure. Its values are quoted, so the log leaves them out.
// table is empty where it has no name.
func NamingCounter(key, table string) string {
	if table == "" {
		return fmt.Sprintf("%s%.200q", counterClause, key)
	}
	return fmt.Sprintf("%s%.200q in table %q", counterClause, key, table)
}

// CutCounter splits a message into its cause, and the item that NamingCounter has named. That is empty if there is none.
func CutCounter(message string) (cause, item string) {
	cause, item, _ = strings.Cut(message, counterClause)
	return cause, item
}
