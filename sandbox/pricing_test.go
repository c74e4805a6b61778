package sandbox_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/sandbox"
)

func TestALooseFilterFindsProductsThatCostNothing(t *testing.T) {
	box := sandbox.New(sandbox.Options{})
	products := func(region string, terms ...string) ([]string, error) {
		in := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2")}
		for _, term := range terms {
			field, value, _ := strings.Cut(term, "=")
			in.Filters = append(in.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &field, Value: &value})
		}
		out, err := pricing.NewFromConfig(box.In("", region).AWSConfig()).GetProducts(t.Context(), in)
		if err != nil {
			return nil, err
		}
		return out.PriceList, nil
	}
	loose := []string{"regionCode=us-west-2", "instanceType=p5.48xlarge", "tenancy=Shared", "capacitystatus=Used"}
	found, err := products("us-east-1", loose...)
	require.NoError(t, err)
	require.Len(t, found, 2)
	assert.Contains(t, found[0], `"pricePerUnit":{"USD":"0.0000000000"}`)

	found, err = products("us-east-1", append(loose, "marketoption=OnDemand")...)
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.Contains(t, found[0], `"pricePerUnit":{"USD":"55.0400000000"}`)

	_, err = products("us-west-2", loose...)
	assert.ErrorContains(t, err, "no endpoint of the Pricing API in us-west-2")
}
