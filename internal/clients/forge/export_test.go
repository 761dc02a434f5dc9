package forge

// The tests are in package forge_test, so that they can import the clients.

type RoundTripper = roundTripper

var (
	Retrying       = retrying
	WithStallLimit = withStallLimit
)
