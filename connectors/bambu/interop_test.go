package bambu_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/eclipse/paho.mqtt.golang"
	"github.com/tidwall/gjson"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/connectors"
	"github.com/printherd/printherd/connectors/bambu"
	"github.com/printherd/printherd/connectors/bambu/sim"
	"github.com/printherd/printherd/connectors/connectortest"
	"github.com/printherd/printherd/internal/config"
	"github.com/printherd/printherd/internal/testenv"
)

// These tests run the connector against third-party servers instead of the simulator.

const mqttServer = "mosquitto" //nolint:misspell // the program's name

const interopSerial = "00M00A000000001"

// newInteropFixture returns a fixture configured with a free port, and the paths of a certificate that ca_file trusts
// and of its key.
func newInteropFixture(t *testing.T) (f *connectortest.Fixture, certificatePath, keyPath string) {
	t.Parallel()
	keyPair, err := sim.NewCertificate(interopSerial)
	if err != nil {
		t.Fatal(err)
	}
	privateKey, _ := x509.MarshalPKCS8PrivateKey(keyPair.PrivateKey)
	certificatePath, keyPath = connectortest.SavePEM(
		t,
		"CERTIFICATE",
		keyPair.Certificate[0],
	), connectortest.SavePEM(
		t,
		"PRIVATE KEY",
		privateKey,
	)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	f = &connectortest.Fixture{T: t, Entry: config.Printer{
		ID: "bay-1",
		Connection: &bambu.Config{
			Host:       "127.0.0.1",
			MQTTPort:   port,
			FTPPort:    port,
			CameraPort: port,
			Serial:     interopSerial,
			AccessCode: "24681357",
			CAFile:     certificatePath,
		},
	}}
	f.CreateConnector(bambu.NewDriver())
	return f, certificatePath, keyPath
}

func getAddress(f *connectortest.Fixture) string {
	return "127.0.0.1:" + strconv.Itoa(bambu.GetConfig(f.Entry).MQTTPort)
}

// startServer runs command with a file that contains configuration as its last argument, and waits for the server's
// port.
func startServer(f *connectortest.Fixture, configuration string, command ...string) {
	path := filepath.Join(f.T.TempDir(), "server.conf")
	f.RequireNoError(os.WriteFile(path, []byte(configuration), 0o600))
	server := exec.CommandContext(f.T.Context(), testenv.RequireProgram(f.T, command[0]), append(command[1:], path)...)
	log, err := os.Create(path + ".log")
	f.RequireNoError(err)
	server.Stdout, server.Stderr = log, log
	f.RequireNoError(server.Start())
	f.T.Cleanup(func() {
		_ = server.Wait() // the error reports only the kill signal
		log.Close()
		if output, _ := os.ReadFile(log.Name()); f.T.Failed() {
			f.T.Logf("%s output: %s", command[0], output)
		}
	})
	f.WaitUntil("the server to listen", func() bool {
		conn, err := net.Dial("tcp", getAddress(f))
		return err == nil && conn.Close() == nil
	})
}

func TestAgainstMosquitto(t *testing.T) {
	f, certificatePath, keyPath := newInteropFixture(t)
	passwordFilePath := filepath.Join(t.TempDir(), "passwords")
	f.RequireNoError(
		exec.Command(
			testenv.RequireProgram(t, mqttServer+"_passwd"),
			"-c",
			"-b",
			passwordFilePath,
			"bblp",
			bambu.GetConfig(f.Entry).AccessCode.Reveal(),
		).
			Run(),
	)
	currentUser, err := user.Current()
	f.RequireNoError(err)
	startServer(f, fmt.Sprintf(
		"user %s\nlistener %d 127.0.0.1\ncertfile %s\nkeyfile %s\npassword_file %s\n",
		currentUser.Username,
		bambu.GetConfig(f.Entry).MQTTPort,
		certificatePath,
		keyPath,
		passwordFilePath,
	), mqttServer, "-c")

	// A paho client with scripted responses acts as the printer.
	printerClient := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("ssl://" + getAddress(f)).SetUsername("bblp").
		SetPassword(bambu.GetConfig(f.Entry).AccessCode.Reveal()).SetTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	waitForToken := func(token mqtt.Token) {
		token.Wait()
		f.RequireNoError(token.Error())
	}
	waitForToken(printerClient.Connect())
	defer printerClient.Disconnect(0)
	waitForToken(
		printerClient.Subscribe("device/"+interopSerial+"/request", 1, func(_ mqtt.Client, message mqtt.Message) {
			publishReport := func(payload string) {
				printerClient.Publish(
					"device/"+interopSerial+"/report",
					0,
					false,
					payload,
				)
			}
			request := gjson.GetBytes(message.Payload(), "@values.0")
			state := map[string]string{
				"pushall":      "IDLE",
				"project_file": "RUNNING",
				"pause":        "PAUSE",
				"stop":         "FAILED",
			}[request.Get("command").Str]
			publishReport(string(message.Payload())) // a reply echoes its request
			if state != "" {
				publishReport(
					`{"print":{"command":"push_status","gcode_state":"` + state +
						`","subtask_name":"ours","layer_num":3,"stg_cur":0,"vt_tray":{"tray_type":"PLA"}}}`,
				)
			}
		}),
	)

	f.Connect()
	f.RequireNoError(f.Start("ours"))
	f.WaitForState(printer.StatePrinting)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandPause))
	f.WaitForState(printer.StatePaused)
	f.RequireNoError(f.SendSimpleCommand(printer.CommandCancel))
	f.WaitForOutcome(printer.PrintCancelled)

	f.Disconnect()
	bambu.GetConfig(f.Entry).AccessCode = "00000000"
	f.CreateConnector(bambu.NewDriver())
	f.ConnectAsync()
	if actual := f.WaitForFailure(); actual.ConnectionState != printer.ConnectionLoginRefused {
		t.Fatal(actual)
	}
}

func TestAgainstVsftpdWithSessionReuse(t *testing.T) {
	f, certificatePath, keyPath := newInteropFixture(t)
	cardDirectory := t.TempDir()
	// With run_as_launching_user, vsftpd supports only the anonymous account, whose user names are fixed.
	startServer(f, fmt.Sprintf(`listen=YES
listen_address=127.0.0.1
listen_port=%d
run_as_launching_user=YES
seccomp_sandbox=NO
isolate=NO
isolate_network=NO
anonymous_enable=YES
anon_root=%s
write_enable=YES
anon_upload_enable=YES
anon_other_write_enable=YES
anon_world_readable_only=NO
ssl_enable=YES
implicit_ssl=YES
allow_anon_ssl=YES
force_anon_data_ssl=YES
require_ssl_reuse=YES
strict_ssl_read_eof=YES
rsa_cert_file=%s
rsa_private_key_file=%s
ssl_ciphers=HIGH
`, bambu.GetConfig(f.Entry).FTPPort, cardDirectory, certificatePath, keyPath), "vsftpd")
	bambu.SetFTPUser(f.Printer, "anonymous")

	data := buildArchive(connectortest.GenerateGCode(5000), sliceInfo)
	f.RequireNoError(f.FileTransfer().Upload(t.Context(), connectortest.NewFile("ours", data)))
	if stored, err := os.ReadFile(filepath.Join(cardDirectory, "ours.gcode.3mf")); !bytes.Equal(stored, data) {
		t.Fatalf("stored %d of %d bytes: %v", len(stored), len(data), err)
	}
	f.RequireNoError(f.Printer.(connectors.Storage).CheckStorage(t.Context()))
	f.RequireNoError(f.FileTransfer().Remove(t.Context(), "ours"))
	f.RequireNoError(f.FileTransfer().Remove(t.Context(), "ours"))
	if remainingFiles, _ := os.ReadDir(cardDirectory); len(remainingFiles) > 0 {
		t.Fatal(remainingFiles)
	}
}
