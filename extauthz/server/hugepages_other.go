//go:build !linux

package server

func preferHugePages() {}
