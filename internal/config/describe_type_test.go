package config

import (
	"reflect"
	"strings"
	"testing"
)

// The YAML library's errors name a field's declared type, not its underlying type.
func TestDescribeTypeCoversEveryFieldType(t *testing.T) {
	var checkType func(reflect.Type)
	checkType = func(fieldType reflect.Type) {
		switch description := describeType(fieldType.String()); fieldType.Kind() {
		case reflect.Struct:
			for field := range fieldType.Fields() {
				// the drivers decode Settings and Connection
				if field.Name != "Settings" && field.Name != "Connection" {
					checkType(field.Type)
				}
			}
		case reflect.Slice:
			if !strings.HasPrefix(description, "a list") {
				t.Errorf("expected %s to be described as a list, actual %s", fieldType, description)
			}
			checkType(fieldType.Elem())
		case reflect.Pointer, reflect.Map:
			checkType(fieldType.Elem())
		default:
			if strings.HasPrefix(description, "a mapping") {
				t.Errorf("expected %s to be described as a scalar, actual %s", fieldType, description)
			}
		}
	}
	checkType(reflect.TypeFor[Config]())
}
