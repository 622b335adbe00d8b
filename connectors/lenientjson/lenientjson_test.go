package lenientjson

import "testing"

func TestParseLeavesStringsUnchanged(t *testing.T) {
	for message, expected := range map[string]string{
		`{"name":"Fidget, Infinity Cube.stl","n":1}`:         "Fidget, Infinity Cube.stl",
		`{"a":NaN,"name":"x: NaN [-Infinity]","n":1}`:        "x: NaN [-Infinity]",
		`{"name":"quote \", NaN","a":[-Infinity],"n":1}`:     `quote ", NaN`,
		`{"name":"slash\\","a":Infinity,"b":-NaN,"n":1}`:     `slash\`,
		`{"a":[NaN, -Infinity,Infinity],"name":"NaN","n":1}`: "NaN",
	} {
		parsed := Parse([]byte(message))
		actual := parsed.Get("name").Str
		if actual != expected || parsed.Get("n").Num != 1 {
			t.Errorf("name in %s = %q, expected %q", parsed.Raw, actual, expected)
		}
	}
}

func TestParseReplacesNonFiniteNumbers(t *testing.T) {
	const expected = `{"a":null,"b":[null, null,-1],"c":"unterminated, NaN`
	actual := Parse([]byte(`{"a":NaN,"b":[-Infinity, Infinity,-1],"c":"unterminated, NaN`)).Raw
	if actual != expected {
		t.Fatalf("Parse = %s, expected %s", actual, expected)
	}
}

func TestParseDoesNotAllocateForNonFiniteWordsInStrings(t *testing.T) {
	message := []byte(`{"name":"Fidget, Infinity Cube.stl","temperature":210.5}`)
	allocationCount := testing.AllocsPerRun(10, func() { Parse(message) })
	if allocationCount != 0 {
		t.Fatalf("Parse made %v allocations, expected 0", allocationCount)
	}
}
