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
INSERT INTO ckt_courses VALUES ('sums', '958ae10573af5ea0f0f9eb736b289b5f/b88b66176212 bcee1cf4444358acd0128f33c2e9d0bb+acf98071dfbd/aacf09357203', '{"model": {"format": 2, "course": "sums", "threshold": 0.95, "min_success": 0.8, "margin": 0.0001, "promote_on_error": false, "kcs": {"add": {"prior": 0.96, "learn": 0.25, "guess": 0.2, "slip": 0.05}, "times": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "renamed": {"multiply": ["times"]}}, "retired": {"mixed": {"answer": ["add", "multiply"]}}, "renamed": {"multiply": ["times"]}, "lapsed": {}}');
INSERT INTO ckt_erased VALUES ('897e98f58466b927c29a9f10');
INSERT INTO ckt_erased VALUES ('dd97b1d4aa1d3e6394428654');
INSERT INTO ckt_events VALUES ('sums学生', 1, NULL, '{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000020.0, "event_id": null, "learn": false, "may_retry": true}', NULL, NULL);
INSERT INTO ckt_events VALUES ('sums学生', 0, 'scored', '{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000010.0, "event_id": "scored", "score": 0.25, "meta": {"arm": "b"}, "may_retry": true}', '{"before": {"add": 0.96, "multiply": 0.3}, "after": {"add": 0.9645641464981795, "multiply": 0.4106490872210954}, "at_fault": {"add": 0.1313628899835797, "multiply": 0.9441707717569786}, "serving": 1, "retry": false}', 'regraded to 0.75');
INSERT INTO ckt_events VALUES ('sums学生', 2, 't-1', '{"problem": "", "step": "", "correct": false, "kcs": ["add"], "view": null, "unit": null, "time": 1700000030.0, "event_id": "t-1", "kind": "assign", "known": 0.6, "reason": "shown in class"}', '{"before": {"add": 0.9965539782539814}, "after": {"add": 0.6}, "at_fault": {}, "serving": 2, "retry": false}', NULL);
INSERT INTO ckt_format VALUES (2, NULL);
INSERT INTO ckt_roster VALUES ('sums学生', 5003435249447731203);
INSERT INTO ckt_states VALUES ('sums学生', '958ae10573af5ea0f0f9eb736b289b5f', 2, '\x16a5eb2886a6666f726d617402ab66696e6765727072696e74d9203935386165313035373361663565613066306639656237333662323839623566a762656c6965667382a361646496cb3fefe3c52b2995e0cb3fefe3c52b2995e002c0c0cb0000000000000000a86d756c7469706c7996cb3fec98b708195ea2cb3fec98b708195ea202c0c0cb0000000000000000a673657276656481a56d6978656402a6726563656e7486a873657276696e677302a66e756d62657202a770726f626c656da56d69786564a476696577c0a7736574746c656481a6616e73776572c3a47365656ec41000000001d7e37dfb25e64303f48e149ba4666f726d80');
INSERT INTO ckt_states VALUES ('sums学生', 'bcee1cf4444358acd0128f33c2e9d0bb+acf98071dfbd', 3, '\x4886cf6986a6666f726d617402ab66696e6765727072696e74d92d62636565316366343434343335386163643031323866333363326539643062622b616366393830373164666264a762656c6965667382a361646496cb3fe3333333333333cb3fe333333333333302c0c0cb3fe3333333333333a574696d657396cb3fec98b708195ea2cb3fec98b708195ea202c0c0cb0000000000000000a673657276656480a6726563656e7486a873657276696e677302a66e756d62657202a770726f626c656da56d69786564a476696577c0a7736574746c656481a6616e73776572c3a47365656ec41000000001d7e37dfb25e64303f48e149ba4666f726d80');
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
