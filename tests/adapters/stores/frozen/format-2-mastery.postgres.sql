-- A store as format 2 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
CREATE FUNCTION ckt_refuse(notice text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    AS $$BEGIN RAISE USING MESSAGE = notice; END$$;
CREATE TABLE ckt_courses (
    course text NOT NULL,
    stamps text NOT NULL,
    curriculum text NOT NULL
);
CREATE TABLE ckt_erased (
    mark text NOT NULL
);
CREATE TABLE ckt_events (
    student text NOT NULL,
    "position" bigint NOT NULL,
    event_id text,
    event text NOT NULL,
    result text,
    amendment text
);
CREATE TABLE ckt_format (
    format integer NOT NULL,
    notice text
);
CREATE TABLE ckt_roster (
    student text NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE ckt_states (
    student text NOT NULL,
    fingerprint text NOT NULL,
    covered bigint NOT NULL,
    state bytea NOT NULL
);
CREATE VIEW ckt_students AS
 SELECT ckt_roster.student,
    ckt_roster.version,
    (ckt_roster.version & (67108863)::bigint) AS events
   FROM ckt_roster
  WHERE (( SELECT ckt_refuse(ckt_format.notice) AS ckt_refuse
           FROM ckt_format) IS NULL);
INSERT INTO ckt_courses VALUES ('sums', 'e2421a35c929220d23bf02d4f4773487/3fdec2269ba4 eff751e725902ab096dd9a2f9bc777f2/1143d7520d09 ec68f3a0ff11a50a921b595e72084c68+673e104eda24/947197f8a876', '{"model": {"format": 2, "course": "sums", "threshold": 0.85, "min_success": 0.8, "margin": 0.001, "promote_on_error": false, "kcs": {"add": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}, "carry": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "problems": {"6+3": {"answer": ["add"]}}}, "retired": {}, "renamed": {"add": ["add", "carry"]}, "lapsed": {}}');
INSERT INTO ckt_courses VALUES ('own rule', 'dfb9a9549db94ac99a21336756eed9b8/14d4db40d206', '{"model": {"format": 2, "course": "own rule", "threshold": 0.95, "min_success": 0.8, "margin": 0.0001, "promote_on_error": false, "kcs": {"add": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "problems": {"6+3": {"answer": ["add"]}}}, "retired": {}, "renamed": {}, "lapsed": {}}');
INSERT INTO ckt_events VALUES ('sumsaway', 0, '0', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}', '{"before": {"add": 0.3}, "after": {"add": 0.26956521739130435}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsaway', 1, '1', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "1", "unit": null, "time": 1700000001.0, "event_id": "1", "may_retry": true}', '{"before": {"add": 0.26956521739130435}, "after": {"add": 0.26690909090909093}, "at_fault": {"add": 1.0}, "serving": 2, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsaway', 2, '2', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "2", "unit": null, "time": 1700000002.0, "event_id": "2", "may_retry": true}', '{"before": {"add": 0.26690909090909093}, "after": {"add": 0.7252158109950023}, "at_fault": {}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsaway', 3, '3', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "3", "unit": null, "time": 1700000003.0, "event_id": "3", "may_retry": true}', '{"before": {"add": 0.7252158109950023}, "after": {"add": 0.944593397868507}, "at_fault": {}, "serving": 4, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 0, '0', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}', '{"before": {"add": 0.3}, "after": {"add": 0.26956521739130435}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 1, '1', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "1", "unit": null, "time": 1700000001.0, "event_id": "1", "may_retry": true}', '{"before": {"add": 0.26956521739130435}, "after": {"add": 0.26690909090909093}, "at_fault": {"add": 1.0}, "serving": 2, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 2, '2', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "2", "unit": null, "time": 1700000002.0, "event_id": "2", "may_retry": true}', '{"before": {"add": 0.26690909090909093}, "after": {"add": 0.26668687481054865}, "at_fault": {"add": 1.0}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 3, '3', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "3", "unit": null, "time": 1700000003.0, "event_id": "3", "may_retry": true}', '{"before": {"add": 0.26668687481054865}, "after": {"add": 0.7250179971962262}, "at_fault": {}, "serving": 4, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 4, '4', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "4", "unit": null, "time": 1700000004.0, "event_id": "4", "may_retry": true}', '{"before": {"add": 0.7250179971962262}, "after": {"add": 0.9445424512803009}, "at_fault": {}, "serving": 5, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 5, '5', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "5", "unit": null, "time": 1700000005.0, "event_id": "5", "may_retry": true}', '{"before": {"add": 0.9445424512803009}, "after": {"add": 0.9908426137323502}, "at_fault": {}, "serving": 6, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsbob', 0, '0', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}', '{"before": {"add": 0.3}, "after": {"add": 0.26956521739130435}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsbob', 1, NULL, '{"problem": "", "step": "", "correct": false, "kcs": ["add"], "view": null, "unit": null, "time": 1700000100.0, "event_id": null, "kind": "assign", "known": 0.6, "settled": true}', NULL, NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 0, '0', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}', '{"before": {"add": 0.3}, "after": {"add": 0.26956521739130435}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 1, '1', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "1", "unit": null, "time": 1700000001.0, "event_id": "1", "may_retry": true}', '{"before": {"add": 0.26956521739130435}, "after": {"add": 0.26690909090909093}, "at_fault": {"add": 1.0}, "serving": 2, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 2, '2', '{"problem": "6+3", "step": "answer", "correct": false, "kcs": ["add"], "view": "2", "unit": null, "time": 1700000002.0, "event_id": "2", "may_retry": true}', '{"before": {"add": 0.26690909090909093}, "after": {"add": 0.26668687481054865}, "at_fault": {"add": 1.0}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 3, '3', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "3", "unit": null, "time": 1700000003.0, "event_id": "3", "may_retry": true}', '{"before": {"add": 0.26668687481054865}, "after": {"add": 0.7250179971962262}, "at_fault": {}, "serving": 4, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 4, '4', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "4", "unit": null, "time": 1700000004.0, "event_id": "4", "may_retry": true}', '{"before": {"add": 0.7250179971962262}, "after": {"add": 0.9445424512803009}, "at_fault": {}, "serving": 5, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('own rulecy', 5, '5', '{"problem": "6+3", "step": "answer", "correct": true, "kcs": ["add"], "view": "5", "unit": null, "time": 1700000005.0, "event_id": "5", "may_retry": true}', '{"before": {"add": 0.9445424512803009}, "after": {"add": 0.9908426137323502}, "at_fault": {}, "serving": 6, "retry": false}', NULL);
INSERT INTO ckt_format VALUES (2, NULL);
INSERT INTO ckt_roster VALUES ('sumsaway', 7517901013798354948);
INSERT INTO ckt_roster VALUES ('sumsada', 6685108400218439686);
INSERT INTO ckt_roster VALUES ('sumsbob', 7252341157454151682);
INSERT INTO ckt_roster VALUES ('own rulecy', 7215667905357152262);
INSERT INTO ckt_states VALUES ('sumsaway', 'e2421a35c929220d23bf02d4f4773487', 4, '\xc7a3418d86a6666f726d617402ab66696e6765727072696e74d9206532343231613335633932393232306432336266303264346634373733343837a762656c6965667381a361646496cb3fee3a1beefb9baecb3fee3a1beefb9bae04c0c0cb0000000000000000a673657276656481a3362b3304a6726563656e7486a873657276696e677304a66e756d62657204a770726f626c656da3362b33a476696577a133a7736574746c656480a47365656ec4400000000192d1f46981fc4303f48e149b000000026f1f7671358e4303f48e149b000000031c1ddfdb6c2f4303f48e149b000000045a06d9f77d314303f48e149ba4666f726d80');
INSERT INTO ckt_states VALUES ('sumsada', 'eff751e725902ab096dd9a2f9bc777f2', 6, '\xba75092386a6666f726d617402ab66696e6765727072696e74d9206566663735316537323539303261623039366464396132663962633737376632a762656c6965667381a361646496cb3fefb4fb91aed5d9cb3fefb4fb91aed5d906c0c0cb0000000000000000a673657276656481a3362b3306a6726563656e7486a873657276696e677306a66e756d62657206a770726f626c656da3362b33a476696577a135a7736574746c656480a47365656ec4600000000192d1f46981fc4303f48e149b000000026f1f7671358e4303f48e149b000000031c1ddfdb6c2f4303f48e149b000000045a06d9f77d314303f48e149b00000005a53658fabf864303f48e149b00000006ca4d8997d3c44303f48e149ba4666f726d80');
INSERT INTO ckt_states VALUES ('sumsbob', 'ec68f3a0ff11a50a921b595e72084c68+673e104eda24', 2, '\x786358e386a6666f726d617402ab66696e6765727072696e74d92d65633638663361306666313161353061393231623539356537323038346336382b363733653130346564613234a762656c6965667381a361646496cb3fe3333333333333cb3fe333333333333301c0c0cb3fe3333333333333a673657276656481a3362b3301a6726563656e7486a873657276696e677301a66e756d62657201a770726f626c656da3362b33a476696577a130a7736574746c656480a47365656ec4100000000192d1f46981fc4303f48e149ba4666f726d80');
INSERT INTO ckt_states VALUES ('own rulecy', 'dfb9a9549db94ac99a21336756eed9b8', 6, '\xee9a410f86a6666f726d617402ab66696e6765727072696e74d9206466623961393534396462393461633939613231333336373536656564396238a762656c6965667381a361646496cb3fefb4fb91aed5d9cb3fefb4fb91aed5d906c0c0cb0000000000000000a673657276656481a3362b3306a6726563656e7486a873657276696e677306a66e756d62657206a770726f626c656da3362b33a476696577a135a7736574746c656480a47365656ec4600000000192d1f46981fc4303f48e149b000000026f1f7671358e4303f48e149b000000031c1ddfdb6c2f4303f48e149b000000045a06d9f77d314303f48e149b00000005a53658fabf864303f48e149b00000006ca4d8997d3c44303f48e149ba4666f726d80');
ALTER TABLE ONLY ckt_courses
    ADD CONSTRAINT ckt_courses_pkey PRIMARY KEY (course);
ALTER TABLE ONLY ckt_erased
    ADD CONSTRAINT ckt_erased_pkey PRIMARY KEY (mark);
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_pkey PRIMARY KEY (student, "position");
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_student_event_id_key UNIQUE (student, event_id);
ALTER TABLE ONLY ckt_roster
    ADD CONSTRAINT ckt_roster_pkey PRIMARY KEY (student);
ALTER TABLE ONLY ckt_states
    ADD CONSTRAINT ckt_states_pkey PRIMARY KEY (student, fingerprint);
CREATE INDEX ckt_roster_order ON ckt_roster USING btree (student COLLATE "C");
