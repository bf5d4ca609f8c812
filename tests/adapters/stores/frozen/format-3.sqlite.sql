-- A store as format 3 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
BEGIN TRANSACTION;
CREATE TABLE ckt_courses (
    course TEXT NOT NULL PRIMARY KEY, stamps TEXT NOT NULL, curriculum TEXT NOT NULL);
INSERT INTO "ckt_courses" VALUES('sums','265c425dba427aa4a74348159ecc8ccc 1bc10e92c058369aa2e7d6636fded807','{"model": {"format": 3, "threshold": 0.95, "margin": 0.0001, "promote_on_error": false, "min_success": 0.8, "spacing": 2.0, "course": "sums", "kcs": {"add": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}, "carry": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "problems": {"6+3": {"answer": ["add"]}}, "renamed": {"add": ["add", "carry"]}}, "retired": {}, "renamed": {"add": ["add", "carry"]}, "lapsed": {}, "former": []}');
CREATE TABLE ckt_erased (mark TEXT NOT NULL PRIMARY KEY, time DOUBLE PRECISION NOT NULL DEFAULT 0) WITHOUT ROWID;
INSERT INTO "ckt_erased" VALUES('0cfa1e81482d2e19bdc860668bb4a2c6',0.0);
INSERT INTO "ckt_erased" VALUES('9644b712f81106c038ad72bdc14b787f',1798753169.489);
CREATE TABLE ckt_format (format INTEGER NOT NULL, notice TEXT);
INSERT INTO "ckt_format" VALUES(3,NULL);
CREATE TABLE ckt_learners (
        id INTEGER PRIMARY KEY, student TEXT, name TEXT, secret BLOB, version INTEGER);
INSERT INTO "ckt_learners" VALUES(1,'98b6794360edadc75c72eaef7ccdc9cb','sumsada',X'467A607EBDE36708BB9B3D93864FD84D',8775945209625182213);
INSERT INTO "ckt_learners" VALUES(2,NULL,NULL,NULL,NULL);
CREATE TABLE ckt_records (
        id INTEGER PRIMARY KEY, student TEXT, position INTEGER, event_id TEXT,
        event TEXT, result TEXT, amendment TEXT);
INSERT INTO "ckt_records" VALUES(1,'98b6794360edadc75c72eaef7ccdc9cb',0,'e2d77bbf071e3ec6558241f875c16823','{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}','{"before": {"add": 0.3}, "after": {"add": 0.7529411764705882}, "at_fault": {}, "serving": 1, "retry": false}',NULL);
INSERT INTO "ckt_records" VALUES(2,'98b6794360edadc75c72eaef7ccdc9cb',1,'7bce3c3b60d1af7447e0a302e7d9ff6c','{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "1", "unit": null, "time": 1700000001.0, "event_id": "1", "may_retry": true, "verdict": {"gained": [["mastered", "add", ""], ["met", "add", ""]]}}','{"before": {"add": 0.7529411764705882}, "after": {"add": 0.9515384615384616}, "at_fault": {}, "serving": 2, "retry": false}',NULL);
INSERT INTO "ckt_records" VALUES(3,'98b6794360edadc75c72eaef7ccdc9cb',2,'472a8563b8a4da43bd15db629a09b9e8','{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "2", "unit": null, "time": 1700000002.0, "event_id": "2", "may_retry": true}','{"before": {"add": 0.9515384615384616}, "after": {"add": 0.9920437802567881}, "at_fault": {}, "serving": 3, "retry": false}',NULL);
INSERT INTO "ckt_records" VALUES(4,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ckt_records" VALUES(5,'98b6794360edadc75c72eaef7ccdc9cb',3,'f62d20ea935d23824aa9d77928198763','{"kind": "reset", "kcs": ["add"], "time": 1700000100.0, "event_id": "t-1", "reason": "a fresh start", "apart": ["carry"], "verdict": {"lost": [["mastered", "add", ""], ["met", "add", ""]], "apart": ["carry"]}}','{"before": {"add": 0.9920437802567881}, "after": {"add": 0.3}, "at_fault": {}, "serving": 3, "retry": false}',NULL);
INSERT INTO "ckt_records" VALUES(6,'98b6794360edadc75c72eaef7ccdc9cb',4,'ea6f97822aab8d883445b90b9bea5780','{"kind": "credit", "kcs": [], "time": 1700000200.0, "event_id": "placement-8cf849eccb98"}','{"before": {}, "after": {}, "at_fault": {}, "serving": 3, "retry": false}',NULL);
CREATE TABLE ckt_states (
    student TEXT NOT NULL, fingerprint TEXT NOT NULL,
    covered INTEGER NOT NULL, state BLOB NOT NULL, PRIMARY KEY (student, fingerprint));
INSERT INTO "ckt_states" VALUES('98b6794360edadc75c72eaef7ccdc9cb','265c425dba427aa4a74348159ecc8ccc',3,X'B98DCB4A914A11C5EBB54E477292948EE1E904BC11FE74BE1A192C344A02B13BD3CC8E42DEE3488790C18D7843522719A948116A403177747ED60DDF317D015C59F3D3893F215553209AA4ED3D80E1ACD7ABB39A39F137C635C06D7662FC5A979615C9565FDC6C0BC2C76BDF92C2790045936A9C83272EDAAFC9B241C15F1D610B241C41CD6851D317C19D2BDCC15209D3BF558414375C8B13B5D79508639ACFD977C58A03B6DE56DB098CB2FEE75A4FE0D65EE2808DAD38AD8DC077A7274D3CB81215EA746AA15EC3995735EA69BF0F31F236C468ADFB5F621932E24D20BDA5A8056324494C58329035C315C4BFA8499DCBE32D7648F1EBE4E63C38AF79AD89360CCBCAAF89BF2092B979B5F39CCF59B8EF65C159947C06E6BFCDE0F30822D0110A77AACE4B22F3721E94E0EC9A78ED68642F133224643FBD00D02F');
INSERT INTO "ckt_states" VALUES('98b6794360edadc75c72eaef7ccdc9cb','1bc10e92c058369aa2e7d6636fded807',5,X'ADF58E38914A11C5EBB54E477292948EE1E904BC11FE74BE1A192C371E54E33F84C0D8438FE24283C799D87846032349A74F176543367128258559DF317D015C59F3D3883A335445CF34FF8225201DC354970C237E3C802D4F4F5112D13F3E5AD2499A901CEDFA7B16DB6CC181CABD2590CC24D840262FDAB8D8B0502377CA771C371BEB991B5275782621BDD032AD5C33E1A33D08533128259C8B2E087BCA368AD54E60BDB2AB3ABE6D0F0A905DE44D0B17CECE19574FE8FD822EF93837C7C002107A8F10E90B5CBD9C526516FE4BA20D4A27B71AD46AFCD9778150517F2A510434DE3D26814D35873CD316D3BBA9538B2FC6E97A5DE7F3F804F02C42BBAF883FF805191C');
CREATE UNIQUE INDEX ckt_roster_key ON ckt_learners (student) WHERE student IS NOT NULL;
CREATE UNIQUE INDEX ckt_records_key ON ckt_records (student, position)
        WHERE student IS NOT NULL;
CREATE UNIQUE INDEX ckt_records_id ON ckt_records (event_id) WHERE event_id IS NOT NULL;
CREATE VIEW ckt_students AS SELECT name AS student, version, version & 67108863 AS events
        FROM ckt_learners WHERE name IS NOT NULL
        AND (SELECT json_extract('[]', notice) FROM ckt_format) IS NULL;
CREATE VIEW ckt_events AS SELECT name AS student, position,
        json_extract(event, '$.event_id') AS event_id, event, result, amendment
        FROM ckt_learners JOIN ckt_records USING (student);
COMMIT;
