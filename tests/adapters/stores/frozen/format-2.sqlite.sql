-- A store as format 2 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
BEGIN TRANSACTION;
CREATE TABLE ckt_courses (
    course TEXT NOT NULL PRIMARY KEY, stamps TEXT NOT NULL, curriculum TEXT NOT NULL);
INSERT INTO "ckt_courses" VALUES('sums','958ae10573af5ea0f0f9eb736b289b5f/b88b66176212 bcee1cf4444358acd0128f33c2e9d0bb+acf98071dfbd/aacf09357203','{"model": {"format": 2, "course": "sums", "threshold": 0.95, "min_success": 0.8, "margin": 0.0001, "promote_on_error": false, "kcs": {"add": {"prior": 0.96, "learn": 0.25, "guess": 0.2, "slip": 0.05}, "times": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "renamed": {"multiply": ["times"]}}, "retired": {"mixed": {"answer": ["add", "multiply"]}}, "renamed": {"multiply": ["times"]}, "lapsed": {}}');
CREATE TABLE ckt_erased (mark TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "ckt_erased" VALUES('897e98f58466b927c29a9f10');
INSERT INTO "ckt_erased" VALUES('dd97b1d4aa1d3e6394428654');
CREATE TABLE ckt_format (format INTEGER NOT NULL, notice TEXT);
INSERT INTO "ckt_format" VALUES(2,NULL);
CREATE TABLE ckt_records (
        id INTEGER PRIMARY KEY, student TEXT, position INTEGER, event_id TEXT,
        event TEXT, result TEXT, amendment TEXT);
INSERT INTO "ckt_records" VALUES(1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ckt_records" VALUES(2,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ckt_records" VALUES(3,'330d439c4a2b1b24834994945d9f8b82',1,NULL,'{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000020.0, "event_id": null, "learn": false, "may_retry": true}',NULL,NULL);
INSERT INTO "ckt_records" VALUES(4,'330d439c4a2b1b24834994945d9f8b82',0,'4e46f0af48e5bb37baca4acf77685203','{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000010.0, "event_id": "scored", "score": 0.25, "meta": {"arm": "b"}, "may_retry": true}','{"before": {"add": 0.96, "multiply": 0.3}, "after": {"add": 0.9645641464981795, "multiply": 0.4106490872210954}, "at_fault": {"add": 0.1313628899835797, "multiply": 0.9441707717569786}, "serving": 1, "retry": false}','regraded to 0.75');
INSERT INTO "ckt_records" VALUES(5,'330d439c4a2b1b24834994945d9f8b82',2,'a0790c9ad95eb0c35095bb0caebe98f7','{"problem": "", "step": "", "correct": false, "kcs": ["add"], "view": null, "unit": null, "time": 1700000030.0, "event_id": "t-1", "kind": "assign", "known": 0.6, "reason": "shown in class"}','{"before": {"add": 0.9965539782539814}, "after": {"add": 0.6}, "at_fault": {}, "serving": 2, "retry": false}',NULL);
CREATE TABLE ckt_roster (
        id INTEGER PRIMARY KEY, student TEXT, name TEXT, secret BLOB, version INTEGER);
INSERT INTO "ckt_roster" VALUES(1,NULL,NULL,NULL,NULL);
INSERT INTO "ckt_roster" VALUES(2,'330d439c4a2b1b24834994945d9f8b82','sums学生',X'B690F10879C7D7243C645C67698545FE',8359398844328312835);
CREATE TABLE ckt_states (
        student TEXT NOT NULL, fingerprint TEXT NOT NULL,
        covered INTEGER NOT NULL, state BLOB NOT NULL, PRIMARY KEY (student, fingerprint));
INSERT INTO "ckt_states" VALUES('330d439c4a2b1b24834994945d9f8b82','958ae10573af5ea0f0f9eb736b289b5f',2,X'D06A90F53E11C7CD8A79A8333FE170DBCD31F1C8F93F70CC9BD37649371362272FD44D1730C355010F3981B34C1A675BA9554641D2DEAB5134649E3196CC53D3CD2E0BBD1687E71B569CFBC54B0B2D103DB90F0080A1D468DF9D9CDEBF2B3E741C6FC51D943E6D3AC1DC0FB3D192E8553C6D0D40BDD9D3217492CD624588F03F740429188C474A390F67B3932781A77D552C3C7586A7BF3E3C61C249330866D854A8489F5A38EAC5C887E8C2445160DFEC511123894BCE163CF4BE0C7635AE93B5DBCCD66166C2DE1A9F10177806CFE6DEB43ADE472C945C6C371727F50C8CE21CC969F634FFA3DDDA2B9C7F90740F986D7950F68DC26499B209');
INSERT INTO "ckt_states" VALUES('330d439c4a2b1b24834994945d9f8b82','bcee1cf4444358acd0128f33c2e9d0bb+acf98071dfbd',3,X'8E49B4B43E11C7CD8A79A8333FE170DBCD31F1C8F93F70CC9BD37B12614E66737D824C14379600015239D2B14C4D6C06AD5146148289AA0C66339ABD95CA598390784F0ED180E11B6735A146C1AB604A2AFAA55B0BD4DA7C153B4FEF4CD8C6BF238CF62EA70D5EA1AE69A30C8701B71F9995019F801AB2554F43909696FCDF806543D5B887B86DA1B86FAACD8583671BED494E03E3C33E9B51AEC949257CA5CEB16D5F944DDB2CC22B5DEDCE58407AB32D4C66E8855BD176FEF6CEC4642BA49C7CD3C80B696B1ECD175E11BEBA026A35D9BD2BCEAAEF91B3B9211C2641CD8D44DDD4C8835A3BB3DC0DC8E05356EFB7BE7FB44799A7B0904FB9E6DB723B');
CREATE UNIQUE INDEX ckt_roster_key ON ckt_roster (student) WHERE student IS NOT NULL;
CREATE UNIQUE INDEX ckt_records_key ON ckt_records (student, position)
        WHERE student IS NOT NULL;
CREATE UNIQUE INDEX ckt_records_id ON ckt_records (event_id) WHERE event_id IS NOT NULL;
CREATE VIEW ckt_students AS SELECT name AS student, version, version & 67108863 AS events
        FROM ckt_roster WHERE name IS NOT NULL
        AND (SELECT json_extract('[]', notice) FROM ckt_format) IS NULL;
CREATE VIEW ckt_events AS SELECT name AS student, position,
        json_extract(event, '$.event_id') AS event_id, event, result, amendment
        FROM ckt_roster JOIN ckt_records USING (student);
COMMIT;
