-- A dump of a version 1 store that holds v1.json. Every release must open it, so never edit it.
PRAGMA application_id = 1349743723;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,
    started TEXT NOT NULL,
    finished TEXT,
    suite TEXT NOT NULL,
    label TEXT,
    definition TEXT NOT NULL,
    build JSON TEXT NOT NULL,
    environment JSON TEXT NOT NULL,
    versions JSON TEXT NOT NULL,
    findings JSON TEXT NOT NULL
);

CREATE TABLE measurements (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    workload TEXT NOT NULL,
    device TEXT NOT NULL,
    size TEXT,
    scale INTEGER,
    ports INTEGER NOT NULL,
    workers INTEGER NOT NULL,
    smt BOOLEAN NOT NULL,
    frequency_mhz INTEGER,
    line_rate_bps INTEGER,
    cabling TEXT,
    condition TEXT,
    container BOOLEAN,
    instances INTEGER,
    topology TEXT,
    services INTEGER,
    functions INTEGER,
    method TEXT NOT NULL,
    configuration TEXT NOT NULL,
    max_load REAL
);
CREATE INDEX measurements_by_run ON measurements (run);

CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    measurement INTEGER NOT NULL REFERENCES measurements ON DELETE CASCADE,
    ended REAL,
    load REAL,
    duration REAL NOT NULL,
    sent INTEGER NOT NULL,
    unsent INTEGER NOT NULL,
    received INTEGER NOT NULL,
    duplicate INTEGER NOT NULL,
    reordered INTEGER NOT NULL,
    late INTEGER NOT NULL,
    "foreign" INTEGER NOT NULL,
    latency_ns INTEGER,
    limited_by TEXT
);
CREATE INDEX trials_by_measurement ON trials (measurement);

CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    measurement INTEGER NOT NULL REFERENCES measurements ON DELETE CASCADE,
    workload TEXT NOT NULL,
    device TEXT NOT NULL,
    size TEXT,
    scale INTEGER,
    ports INTEGER NOT NULL,
    workers INTEGER NOT NULL,
    smt BOOLEAN NOT NULL,
    frequency_mhz INTEGER,
    line_rate_bps INTEGER,
    cabling TEXT,
    condition TEXT,
    container BOOLEAN,
    instances INTEGER,
    topology TEXT,
    services INTEGER,
    functions INTEGER,
    method TEXT NOT NULL,
    frame_size REAL,
    mpps REAL,
    mpps_stdev REAL,
    mpps_lower REAL,
    mpps_upper REAL,
    gbps REAL,
    loss_ratio REAL,
    regular BOOLEAN,
    stable BOOLEAN,
    cycles_per_packet REAL,
    limited_by TEXT,
    checked INTEGER,
    setup TEXT,
    cpus JSON TEXT,
    caveats JSON TEXT NOT NULL,
    error TEXT,
    log TEXT,
    skipped TEXT,
    ratio JSON TEXT,
    white_box JSON TEXT,
    latency JSON TEXT,
    frame_loss JSON TEXT,
    back_to_back JSON TEXT,
    compute JSON TEXT,
    core_share REAL,
    latency_ns REAL,
    service_rate JSON TEXT,
    blocked JSON TEXT
);
CREATE INDEX results_by_measurement ON results (measurement);
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    channel TEXT NOT NULL,
    series TEXT NOT NULL,
    kind TEXT NOT NULL,
    first_sample TEXT NOT NULL,
    last_sample TEXT NOT NULL
);
INSERT INTO runs VALUES(1,'0123456789abcdef0123456789abcdef','2026-01-02T03:04:05Z','2026-01-02T03:14:05Z','sample','1.10',replace('workloads = "ip4"\n','\n',char(10)),'{"commit":"0012345","version":"0.1.0"}','{"host":"lab"}','{"penstock":"0.1.0"}','[{"id":"swap","severity":"low","summary":"Swap is on.","fix":"swapoff --all","advice":null}]');
INSERT INTO measurements VALUES(1,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,'lab',2,4,'mrr','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(2,1,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'mlr','penstock run a.toml',15000000.0);
INSERT INTO measurements VALUES(3,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'latency','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(4,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'frame-loss','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(5,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'back-to-back','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(6,1,'compute','penstock',NULL,NULL,2,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'compute','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(7,1,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'binary','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(8,1,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'plr','penstock run a.toml',NULL);
INSERT INTO measurements VALUES(9,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif','isolated-noisy',1,2,NULL,NULL,NULL,'plr','penstock run a.toml',NULL);
INSERT INTO trials VALUES(1,1,1767323046.25,NULL,0.25,2600000,0,2500000,0,0,0,0,NULL,'device');
INSERT INTO trials VALUES(2,1,1767323046.75,10000000.0,0.25,9,8,7,6,5,4,3,2,'generator');
INSERT INTO trials VALUES(3,2,1767323047.25,5000000.0,0.25,1250000,0,1250000,0,0,0,0,NULL,NULL);
INSERT INTO trials VALUES(4,9,NULL,1000000.0,0.25,1,0,1,0,0,0,0,NULL,NULL);
INSERT INTO results VALUES(1,1,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,'lab',2,4,'mrr',64.0,10.123456789012344,0.1,10.0,10.25,5.125,NULL,0,1,201.5,'device',4096,'huge pages','{"generator":2,"others":[4,4],"oversubscribed":true,"workers":[1,3]}','["A core is shared.","It has no huge pages."]',NULL,NULL,NULL,'{"lower":0.8,"of":"l3fwd","pairs":21,"upper":1.25,"value":0.9}','{"absent":"no PCIe counters","bandwidth":{"inter_socket":3000000000.0,"memory":1000000000.0,"pcie":2000000000.0},"workers":[{"branch_misses_per_packet":0.25,"core_cycles_per_packet":250.0,"cpu":1,"cycles_per_packet":201.5,"ghz":3.0,"instructions_per_packet":500.0,"ipc":2.0,"l1d_misses_per_packet":3.0,"llc_misses_per_packet":0.5,"stages":[{"cycles_per_packet":50.5,"name":"receive"}],"top_down":{"backend_bound":0.1875,"bad_speculation":0.125,"frontend_bound":0.125,"retiring":0.5,"smt_contention":0.0625}}]}',NULL,NULL,NULL,NULL,NULL,NULL,'{"failed":0.25,"lower":1.5,"unit":"gbps","upper":2.5,"value":2.0}','{"resolution":0.0005,"unwatched":0.002,"added":"routes","change":0.5,"control":0.125,"count":100,"gross":0.375,"lower":0.125,"mpps":2.0,"net":0.25,"trials":10,"upper":0.375}');
INSERT INTO results VALUES(2,2,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'ndr',NULL,5.0,NULL,NULL,NULL,NULL,0.0,NULL,NULL,NULL,'link',NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(3,2,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'pdr',NULL,6.0,NULL,NULL,NULL,NULL,0.005,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(4,3,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'latency',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,'{"floor":[{"frames":1000,"from_port":0,"generator_lag":0.0,"histogram":"HISTFAAA","loss_ratio":0.0,"max":6,"mean":3,"min":1,"mpps":5.0,"p50":2,"p90":4,"p99":5,"percent":50.0,"percentiles":[[50.0,2],[99.0,5]],"to_port":0}],"of":"pdr","points":[{"frames":1000,"from_port":0,"generator_lag":0.0,"histogram":"HISTFAAA","loss_ratio":0.0,"max":6,"mean":3,"min":1,"mpps":5.0,"p50":2,"p90":4,"p99":5,"percent":50.0,"percentiles":[[50.0,2],[99.0,5]],"to_port":1}]}',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(5,4,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'frame-loss',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,NULL,'[{"limited_by":"device","loss_ratio":0.125,"mpps":12.0,"percent":100.0}]',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(6,5,'ip4','penstock','64',1000,2,1,0,NULL,NULL,'memif',NULL,NULL,NULL,NULL,NULL,NULL,'back-to-back',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"buffer_seconds":0.001,"frames":2048.5,"frames_stdev":3.0,"mpps":12.0,"repetitions":50,"unbounded":false}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(7,6,'compute','penstock',NULL,NULL,2,1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'compute',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"iterations_per_second":1000000.0,"stdev":500.0}',NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(8,7,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'binary',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]','it exited',replace('first line\nsecond line','\n',char(10)),NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO results VALUES(9,8,'ip4','007','64:7,1518:1',NULL,4,2,1,2400,100000000000,'own',NULL,NULL,NULL,NULL,NULL,NULL,'plr',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,NULL,'it isn''t installed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
UPDATE results SET condition = 'shared', container = 0, instances = 1, core_share = 0.5 WHERE id = 6;
UPDATE measurements SET condition = 'shared', container = 0, instances = 1 WHERE id = 5;
COMMIT;
