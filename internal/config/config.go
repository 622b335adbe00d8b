// Package config reads printherd.yaml. It is strict: an unknown key or an invalid value fails startup with an error
// that names the line and the key.
package config

import (
	"reflect"
	"slices"
)

// Config is the content of printherd.yaml.
type Config struct {
	Printers   []Printer  `yaml:"printers"`
	Queue      Queue      `yaml:"queue"`
	Inventory  Inventory  `yaml:"inventory"`
	Slicer     Slicer     `yaml:"slicer"`
	Watch      Watch      `yaml:"watch"`
	Notify     Notify     `yaml:"notify"`
	Bus        Bus        `yaml:"bus"`
	Retention  Retention  `yaml:"retention"`
	Extensions Extensions `yaml:"extensions"`
}

// forEachSection calls visit with the key of each section and a pointer to it.
func (c *Config) forEachSection(visit func(key string, section any)) {
	for field, value := range reflect.ValueOf(c).Elem().Fields() {
		visit(field.Tag.Get("yaml"), value.Addr().Interface())
	}
}

// ListSecretFiles returns the paths of the files that c reads secrets from, which no operation may read.
func (c Config) ListSecretFiles() (files []string) {
	for _, p := range c.Printers {
		for _, secret := range p.Connection.ListSecrets() {
			files = append(files, secret.File)
		}
	}
	c.forEachSection(func(_ string, section any) {
		if lister, ok := section.(interface{ ListSecretFiles() []string }); ok {
			files = append(files, lister.ListSecretFiles()...)
		}
	})
	return slices.DeleteFunc(files, func(path string) bool { return path == "" })
}
