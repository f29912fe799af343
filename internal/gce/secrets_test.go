package gce

import (
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
)

func TestErrorsQuoteNoMetadataValue(t *testing.T) {
	for message, kept := range map[string]string{
		`Invalid value for field 'resource.metadata': '{"item": [{"key": "a", "value": "swordfish"}]}'. Metadata has duplicate keys`: "duplicate keys",
		"Invalid value for field 'resource.instanceProperties.metadata.items[1].value': 'echo 'a'. \nswordfish'. Too large":          "Too large",
		"Invalid value for field 'resource.metadata.items[0].value': 'swordfish, cut sho":                                            "items[0].value",
		"Invalid value for field 'resource.metadata.items[1].key': '#'. Must be a match of regex":                                    "'#'",
	} {
		for _, err := range []*Error{
			replyError(&googleapi.Error{Code: http.StatusBadRequest, Message: message}),
			operationError(&computepb.Operation{Error: &computepb.Error{Errors: []*computepb.Errors{{Code: new("INVALID_FIELD_VALUE"), Message: &message}}}}),
		} {
			if err.Class != Invalid || strings.Contains(err.Error(), "swordfish") || !strings.Contains(err.Error(), kept) {
				t.Errorf("%s became %s: %v", message, err.Class, err)
			}
		}
	}
}
