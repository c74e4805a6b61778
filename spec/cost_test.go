package spec

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMaxHourlyCostIsAPositiveAmount(t *testing.T) {
	both := func(text string) (limits []float64, errs []error) {
		file, fileErr := Parse("f", []byte("maxHourlyCost: "+text))
		config, configErr := FromConfig(map[string]string{"efastack:maxHourlyCost": text})
		return []float64{file.MaxHourlyCost, config.MaxHourlyCost}, []error{fileErr, configErr}
	}
	for text, want := range map[string]float64{"100": 100, "2.50": 2.5, "": 0} {
		limits, errs := both(text)
		assert.Equal(t, []float64{want, want}, limits)
		assert.Equal(t, []error{nil, nil}, errs)
	}
	const notANumber = "is not a number; write the amount alone, like 100 or 2.50"
	for text, want := range map[string]string{
		"$100": notANumber, "1,000": notANumber, "100 USD": notANumber, "NaN": notANumber, "inf": notANumber, "1e999": notANumber,
		"0": "would allow nothing at all", "0.00": "would allow nothing at all", "-5": "is not a positive amount",
	} {
		_, errs := both(text)
		for _, err := range errs {
			assert.ErrorContains(t, err, `maxHourlyCost: "`+text+`" `+want)
		}
	}
	assert.ErrorContains(t, Spec{MaxHourlyCost: math.NaN()}.Validate(), "maxHourlyCost")
}
