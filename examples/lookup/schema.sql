-- The tables that an API's own sign-up code would fill. No secret is stored.
CREATE TABLE IF NOT EXISTS accounts (
    name TEXT PRIMARY KEY,
    plan TEXT
);

CREATE TABLE IF NOT EXISTS api_keys (
    id      TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES accounts,
    sha256  TEXT NOT NULL UNIQUE, -- lower-case hex; the index answers cupo
    expires TEXT,
    revoked INTEGER NOT NULL DEFAULT 0
);
