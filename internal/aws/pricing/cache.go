package pricing

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	cacheLife = 24 * time.Hour
	// Another server may soon have a custom endpoint's address.
	customEndpointCacheLife = 5 * time.Minute
)

// cache keeps list prices in the user's cache folder, one to a file. A file appears whole or not at all, so processes
// need no lock. Any fault is a miss, and the zero value keeps nothing.
type cache struct {
	dir string
	// endpoint is empty for AWS's own. It is part of every key, so that one server's prices never pass for another's.
	endpoint string
	life     time.Duration
}

type cached struct {
	Key     string    `json:"key"`
	Amount  float64   `json:"amount"`
	Fetched time.Time `json:"fetched"`
}

func cacheFor(endpoint string) cache {
	root := os.Getenv("EFASTACK_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return cache{}
		}
		root = filepath.Join(user, "efastack")
	}
	c := cache{dir: filepath.Join(root, "prices"), endpoint: endpoint, life: cacheLife}
	if endpoint != "" {
		c.life = customEndpointCacheLife
	}
	return c
}

func (c cache) path(key string) string {
	return filepath.Join(c.dir, fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(c.endpoint+" "+key))))
}

func (c cache) get(key string) (float64, bool) {
	if c.dir == "" {
		return 0, false
	}
	var entry cached
	data, err := os.ReadFile(c.path(key))
	if err != nil || json.Unmarshal(data, &entry) != nil {
		return 0, false
	}
	age := time.Since(entry.Fetched)
	return entry.Amount, entry.Key == key && entry.Amount > 0 && age >= 0 && age < c.life
}

func (c cache) put(key string, amount float64) {
	if c.dir == "" || os.MkdirAll(c.dir, 0o750) != nil {
		return
	}
	c.prune()
	file, err := os.CreateTemp(c.dir, "new")
	if err != nil {
		return
	}
	err = json.NewEncoder(file).Encode(cached{key, amount, time.Now()})
	if file.Close() != nil || err != nil || os.Rename(file.Name(), c.path(key)) != nil {
		_ = os.Remove(file.Name())
	}
}

// prune deletes what is too old for anyone to use.
func (c cache) prune() {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > cacheLife {
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
}
