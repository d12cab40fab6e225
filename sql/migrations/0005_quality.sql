CREATE TABLE lungops.gate (task text PRIMARY KEY, is_open boolean NOT NULL, reason text);
CREATE VIEW gates AS SELECT * FROM lungops.gate;
