-- A store as format 1 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
BEGIN TRANSACTION;
CREATE TABLE ckt_events (
        student TEXT NOT NULL, position BIGINT NOT NULL, event_id TEXT,
        event TEXT NOT NULL, result TEXT,
        amendment TEXT CHECK (amendment IN ('retracted', 'regraded')),
        PRIMARY KEY (student, position), UNIQUE (student, event_id)
    );
INSERT INTO "ckt_events" VALUES('ada',0,'first','{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000000.25, "event_id": "first"}','{"before": {"add": 0.96, "multiply": 0.3}, "after": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "at_fault": {"add": 0.1313628899835797, "multiply": 0.9441707717569786}, "serving": 1, "retry": false}',NULL);
INSERT INTO "ckt_events" VALUES('ada',1,'retry','{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000010.0, "event_id": "retry"}','{"before": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "after": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "at_fault": {}, "serving": 1, "retry": true}',NULL);
INSERT INTO "ckt_events" VALUES('ada',2,'retracted','{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000020.0, "event_id": "retracted"}','{"before": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "after": {"add": 0.9495104215648323, "multiply": 0.2970290681512927}, "at_fault": {"add": 0.13671652079333624, "multiply": 0.9422490558717803}, "serving": 2, "retry": false}','retracted');
INSERT INTO "ckt_events" VALUES('学生',0,'regraded','{"problem": "6+3", "step": "sum", "correct": false, "kcs": ["add"], "view": null, "unit": "sums", "time": 1700000030.0, "event_id": "regraded"}','{"before": {"add": 0.96}, "after": {"add": 0.7}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}','regraded');
INSERT INTO "ckt_events" VALUES('学生',1,NULL,'{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000040.0, "event_id": null}',NULL,NULL);
CREATE TABLE ckt_format (format INTEGER NOT NULL);
INSERT INTO "ckt_format" VALUES(1);
CREATE TABLE ckt_states (
        student TEXT NOT NULL, fingerprint TEXT NOT NULL,
        covered BIGINT NOT NULL, state BLOB NOT NULL,
        PRIMARY KEY (student, fingerprint)
    );
INSERT INTO "ckt_states" VALUES('ada','1ea77f911be0d5f791c9daa1c6765da0',3,X'9C1F394087A6666F726D617401AB66696E6765727072696E74D9203165613737663931316265306435663739316339646161316336373635646130A762656C6965667382A361646492CB3FEE8EC132B210A5CB3FEE8EC132B210A5A86D756C7469706C7992CB3FD2FAB4152FAB42CB3FD2FAB4152FAB42A673657276656481A56D6978656401A6726563656E749194A56D69786564A1310191A6616E73776572A873657276696E677301A4666F726D80');
INSERT INTO "ckt_states" VALUES('学生','1ea77f911be0d5f791c9daa1c6765da0',2,X'28C4C95587A6666F726D617401AB66696E6765727072696E74D9203165613737663931316265306435663739316339646161316336373635646130A762656C6965667382A361646492CB3FEFF78548EDA852CB3FEFF78548EDA852A86D756C7469706C7992CB3FE8181818181818CB3FE8181818181818A673657276656481A56D6978656401A6726563656E749194A56D69786564C00291A6616E73776572A873657276696E677302A4666F726D80');
CREATE TABLE ckt_students (
        student TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, events BIGINT NOT NULL
    ) WITHOUT ROWID;
INSERT INTO "ckt_students" VALUES('ada',4148349888630591822,3);
INSERT INTO "ckt_students" VALUES('学生',4429507562662097781,2);
COMMIT;
