package memoryd

import (
	"cmp"
	"encoding/json"
	"strings"
)

// EncodeMetadata gives the MetadataJson of a map or a struct.
func EncodeMetadata(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	if encoded := strings.TrimSpace(text.String()); encoded != "null" {
		return encoded, nil
	}
	return "", nil
}

// DecodeMetadata reads a MetadataJson into a map or a struct. A number with no declared type
// becomes a json.Number, since a float64 would round large integers.
func DecodeMetadata(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, "{}")))
	decoder.UseNumber()
	return decoder.Decode(into)
}
