package textformat

import "testing"

func TestTypoIsAtMostTwoEdits(t *testing.T) {
	for name, expected := range map[string]bool{
		"copies":  true,
		"copy":    false,
		"coipes":  true,
		"cöpiés":  true,
		"copiess": true,
		"color":   false,
		"":        false,
	} {
		if actual := IsLikelyTypo(name, "copies"); actual != expected {
			t.Errorf("name %q: expected %v, actual %v", name, expected, actual)
		}
	}
}
