// Command release builds the release archives and their checksums into dist.
// The version is Git's tag or commit, as Go records it. Run it from the repository root:
//
//	go run ./deploy/release [OS/ARCH...]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const outputDirectory = "dist"

func main() {
	targets := os.Args[1:]
	if len(targets) == 0 {
		targets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}
	}
	if err := buildRelease(targets); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func buildRelease(targets []string) error {
	// Include only tracked files, so that an untracked local configuration is never shipped.
	trackedFiles, err := exec.Command(
		"git",
		"ls-files",
		"-z",
		"README.md",
		"LICENSE",
		"CHANGELOG.md",
		"docs",
		"dashboards",
		"deploy",
		":!dashboards/generate",
		":!deploy/release",
	).
		Output()
	if err != nil {
		return fmt.Errorf("git ls-files: %w; run the command from the root of the Git repository", err)
	}
	if !bytes.Contains(trackedFiles, []byte("LICENSE")) {
		return errors.New("git ls-files did not list LICENSE; run the command from the root of the Git repository")
	}
	if err := os.MkdirAll(outputDirectory, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, target := range targets {
		name, archive, err := buildArchive(
			target,
			strings.Split(strings.TrimSuffix(string(trackedFiles), "\x00"), "\x00"),
		)
		if err == nil {
			err = os.WriteFile(filepath.Join(outputDirectory, name), archive, 0o644)
		}
		if err != nil {
			return fmt.Errorf("build target %s: %w", target, err)
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(outputDirectory, name))
	}
	return os.WriteFile(filepath.Join(outputDirectory, "SHA256SUMS"), checksums, 0o644)
}

func buildArchive(target string, includedPaths []string) (name string, archive []byte, err error) {
	stagingDir, err := os.MkdirTemp("", "printherd-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stagingDir)
	goos, goarch, _ := strings.Cut(target, "/")
	rootDir := filepath.Join(stagingDir, "printherd")
	binaryName := "printherd"
	extension := ".tar.gz"
	writeArchive := writeTarGz
	if goos == "windows" {
		binaryName = "printherd.exe"
		extension = ".zip"
		writeArchive = writeZip
	}
	buildCommand := exec.Command(
		"go",
		"build",
		"-trimpath",
		"-buildvcs=true",
		"-ldflags=-s",
		"-o",
		filepath.Join(rootDir, binaryName),
		"./cmd/printherd",
	)
	buildCommand.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	buildCommand.Stderr = os.Stderr
	if err := buildCommand.Run(); err != nil {
		return "", nil, err
	}
	buildInfo, err := buildinfo.ReadFile(filepath.Join(rootDir, binaryName))
	if err != nil {
		return "", nil, err
	}
	for _, path := range includedPaths {
		if err := copyFile(path, filepath.Join(rootDir, path)); err != nil {
			return "", nil, err
		}
	}
	var archiveBuffer bytes.Buffer
	err = writeArchive(&archiveBuffer, os.DirFS(stagingDir))
	return fmt.Sprintf(
		"printherd_%s_%s_%s%s",
		buildInfo.Main.Version,
		goos,
		goarch,
		extension,
	), archiveBuffer.Bytes(), err
}

func copyFile(sourcePath, destinationPath string) error {
	data, err := os.ReadFile(sourcePath)
	return errors.Join(
		err,
		os.MkdirAll(filepath.Dir(destinationPath), 0o755),
		os.WriteFile(destinationPath, data, 0o644),
	)
}

func writeTarGz(out io.Writer, files fs.FS) error {
	gzipWriter := gzip.NewWriter(out)
	archive := tar.NewWriter(gzipWriter)
	return errors.Join(archive.AddFS(files), archive.Close(), gzipWriter.Close())
}

func writeZip(out io.Writer, files fs.FS) error {
	archive := zip.NewWriter(out)
	return errors.Join(archive.AddFS(files), archive.Close())
}
