-- A store as format 3 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
CREATE FUNCTION ckt_refuse(notice text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    AS $$BEGIN RAISE USING MESSAGE = notice; END$$;
CREATE TABLE ckt_courses (
    course text NOT NULL,
    stamps text NOT NULL,
    curriculum text NOT NULL
);
CREATE TABLE ckt_erased (
    mark text NOT NULL,
    "time" double precision DEFAULT 0 NOT NULL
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
COMMENT ON TABLE ckt_format IS '486c1749b67fea25';
CREATE TABLE ckt_learners (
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
 SELECT ckt_learners.student,
    ckt_learners.version,
    (ckt_learners.version & (67108863)::bigint) AS events
   FROM ckt_learners
  WHERE (( SELECT ckt_refuse(ckt_format.notice) AS ckt_refuse
           FROM ckt_format) IS NULL);
INSERT INTO ckt_courses VALUES ('sums', '265c425dba427aa4a74348159ecc8ccc 1bc10e92c058369aa2e7d6636fded807', '{"model": {"format": 3, "threshold": 0.95, "margin": 0.0001, "promote_on_error": false, "min_success": 0.8, "spacing": 2.0, "course": "sums", "kcs": {"add": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}, "carry": {"prior": 0.3, "learn": 0.25, "guess": 0.2, "slip": 0.05}}, "problems": {"6+3": {"answer": ["add"]}}, "renamed": {"add": ["add", "carry"]}}, "retired": {}, "renamed": {"add": ["add", "carry"]}, "lapsed": {}, "former": []}');
INSERT INTO ckt_erased VALUES ('0cfa1e81482d2e19bdc860668bb4a2c6', 0);
INSERT INTO ckt_erased VALUES ('9644b712f81106c038ad72bdc14b787f', 1798753170.847);
INSERT INTO ckt_events VALUES ('sumsada', 0, '0', '{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "0", "unit": null, "time": 1700000000.0, "event_id": "0", "may_retry": true}', '{"before": {"add": 0.3}, "after": {"add": 0.7529411764705882}, "at_fault": {}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 1, '1', '{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "1", "unit": null, "time": 1700000001.0, "event_id": "1", "may_retry": true, "verdict": {"gained": [["mastered", "add", ""], ["met", "add", ""]]}}', '{"before": {"add": 0.7529411764705882}, "after": {"add": 0.9515384615384616}, "at_fault": {}, "serving": 2, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 2, '2', '{"kind": "answer", "kcs": ["add"], "problem": "6+3", "step": "answer", "correct": true, "view": "2", "unit": null, "time": 1700000002.0, "event_id": "2", "may_retry": true}', '{"before": {"add": 0.9515384615384616}, "after": {"add": 0.9920437802567881}, "at_fault": {}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 3, 't-1', '{"kind": "reset", "kcs": ["add"], "time": 1700000100.0, "event_id": "t-1", "reason": "a fresh start", "apart": ["carry"], "verdict": {"lost": [["mastered", "add", ""], ["met", "add", ""]], "apart": ["carry"]}}', '{"before": {"add": 0.9920437802567881}, "after": {"add": 0.3}, "at_fault": {}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('sumsada', 4, 'placement-4d72d8287249', '{"kind": "credit", "kcs": [], "time": 1700000200.0, "event_id": "placement-4d72d8287249"}', '{"before": {}, "after": {}, "at_fault": {}, "serving": 3, "retry": false}', NULL);
INSERT INTO ckt_format VALUES (3, NULL);
INSERT INTO ckt_learners VALUES ('sumsada', 5178812418649751557);
INSERT INTO ckt_states VALUES ('sumsada', '265c425dba427aa4a74348159ecc8ccc', 3, '\xe1290a208aa6666f726d617403ab66696e6765727072696e74d9203236356334323564626134323761613461373433343831353965636338636363a762656c6965667381a361646499cb3fefbed2990ce652cb3fefbed2990ce65203c0c0c2a3313131a331313100a673657276656481a3362b3303a6726563656e7486a873657276696e677303a66e756d62657203a770726f626c656da3362b33a476696577a132a7736574746c656480a47365656ec4330000000192d1f46981fcf2902c99db7001000000026f1f7671358ef2902c99db7001000000031c1ddfdb6c2ff2902c99db7001a4666f726d80a66561726e656483a86d6173746572656481a361646491a0a7736c697070656480a866696e697368656490a5726573747380a66c6174656c7993a3362b33a3362b33a3362b33a9706c6163656d656e7490');
INSERT INTO ckt_states VALUES ('sumsada', '1bc10e92c058369aa2e7d6636fded807', 5, '\xf5514f528aa6666f726d617403ab66696e6765727072696e74d9203162633130653932633035383336396161326537643636333666646564383037a762656c6965667380a673657276656480a6726563656e7486a873657276696e677303a66e756d62657200a770726f626c656da0a476696577c0a7736574746c656480a47365656ec4330000000192d1f46981fcf2902c99db7001000000026f1f7671358ef2902c99db7001000000031c1ddfdb6c2ff2902c99db7001a4666f726d80a66561726e656483a86d6173746572656481a5636172727991a0a7736c697070656480a866696e697368656490a5726573747380a66c6174656c7990a9706c6163656d656e74c0');
ALTER TABLE ONLY ckt_courses
    ADD CONSTRAINT ckt_courses_pkey PRIMARY KEY (course);
ALTER TABLE ONLY ckt_erased
    ADD CONSTRAINT ckt_erased_pkey PRIMARY KEY (mark);
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_pkey PRIMARY KEY (student, "position");
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_student_event_id_key UNIQUE (student, event_id);
ALTER TABLE ONLY ckt_learners
    ADD CONSTRAINT ckt_learners_pkey PRIMARY KEY (student);
ALTER TABLE ONLY ckt_states
    ADD CONSTRAINT ckt_states_pkey PRIMARY KEY (student, fingerprint);
CREATE INDEX ckt_roster_order ON ckt_learners USING btree (student COLLATE "C");
