package event

// An Invalidation says that the inputs of a key changed. Prefix or All, in
// place of Key, reach every key that has a value or is being built.
type Invalidation struct {
	Aggregate   string `json:"aggregate"`
	Key         string `json:"key,omitempty"`
	Prefix      string `json:"prefix,omitempty"`
	All         bool   `json:"all,omitempty"`
	Reason      string `json:"reason,omitempty"`      // passed to the handler and to subscribers
	Now         bool   `json:"now,omitempty"`         // skip the debounce and any retry delay
	TraceParent string `json:"traceparent,omitempty"` // W3C Trace Context
}

// Validate returns an error matching [ErrInvalid] if no aggregate could accept inv.
func (inv Invalidation) Validate() error {
	if err := CheckAggregate(inv.Aggregate); err != nil {
		return err
	}
	if inv.Key != "" && inv.Prefix != "" || inv.All && inv.Key+inv.Prefix != "" {
		return invalid("give only one of key, prefix and all")
	}
	if err := CheckKey(inv.Key); err != nil {
		return err
	}
	return checkText("prefix", inv.Prefix)
}

// A Target is an invalidation with holes. Key and Prefix are templates, in
// which {name} stands for a part of whatever caused it, and {{ and }} for
// braces. Set at most one of Key, Prefix and All.
type Target struct {
	Aggregate string
	Key       string
	Prefix    string
	All       bool
}
