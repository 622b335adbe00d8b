package moonraker

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// fetchIdentity returns a digest of the host computer's serial number and Moonraker's instance id, or "" without both.
// A cloned SD card copies the instance id, and the instances on one host share the serial number. MAC addresses are not
// used: many boards generate a new one at each boot.
func (s *session) fetchIdentity() string {
	system, _ := s.sendQuery(s.ctx, "machine.system_info", nil, nil)
	serial := system.Get("system_info.cpu_info.serial_number").Str
	if strings.Trim(serial, "0") == "" {
		// the SD card's hardware serial, which a cloned image does not copy
		serial = system.Get("system_info.sd_info.serial_number").Str
	}
	if strings.Trim(serial, "0") == "" {
		return ""
	}
	item, _ := s.sendQuery(
		s.ctx,
		"server.database.get_item",
		params{"namespace": "moonraker", "key": "instance_id"},
		nil,
	)
	instanceID := item.Get("value").Str
	if instanceID == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(serial + "/" + instanceID))
	return fmt.Sprintf("%x", sum[:12])
}
