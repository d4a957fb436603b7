package service

import "net/http"

// UseTransport lets a test answer in process, which virtual time needs.
func (c *Client) UseTransport(transport http.RoundTripper) { c.http.Transport = transport }
