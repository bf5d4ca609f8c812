-- A store as format 1 wrote it, with made-up answers. Never regenerate it: add a file for each new format.
CREATE TABLE ckt_events (
    student text NOT NULL,
    "position" bigint NOT NULL,
    event_id text,
    event text NOT NULL,
    result text,
    amendment text,
    CONSTRAINT ckt_events_amendment_check CHECK ((amendment = ANY (ARRAY['retracted'::text, 'regraded'::text])))
);
CREATE TABLE ckt_format (
    format integer NOT NULL
);
CREATE TABLE ckt_states (
    student text NOT NULL,
    fingerprint text NOT NULL,
    covered bigint NOT NULL,
    state bytea NOT NULL
);
CREATE TABLE ckt_students (
    student text NOT NULL,
    version bigint NOT NULL,
    events bigint NOT NULL
);
INSERT INTO ckt_events VALUES ('ada', 0, 'first', '{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000000.25, "event_id": "first"}', '{"before": {"add": 0.96, "multiply": 0.3}, "after": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "at_fault": {"add": 0.1313628899835797, "multiply": 0.9441707717569786}, "serving": 1, "retry": false}', NULL);
INSERT INTO ckt_events VALUES ('ada', 1, 'retry', '{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": "1", "unit": null, "time": 1700000010.0, "event_id": "retry"}', '{"before": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "after": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "at_fault": {}, "serving": 1, "retry": true}', NULL);
INSERT INTO ckt_events VALUES ('ada', 2, 'retracted', '{"problem": "mixed", "step": "answer", "correct": false, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000020.0, "event_id": "retracted"}', '{"before": {"add": 0.9549261083743842, "multiply": 0.29655172413793107}, "after": {"add": 0.9495104215648323, "multiply": 0.2970290681512927}, "at_fault": {"add": 0.13671652079333624, "multiply": 0.9422490558717803}, "serving": 2, "retry": false}', 'retracted');
INSERT INTO ckt_events VALUES ('学生', 0, 'regraded', '{"problem": "6+3", "step": "sum", "correct": false, "kcs": ["add"], "view": null, "unit": "sums", "time": 1700000030.0, "event_id": "regraded"}', '{"before": {"add": 0.96}, "after": {"add": 0.7}, "at_fault": {"add": 1.0}, "serving": 1, "retry": false}', 'regraded');
INSERT INTO ckt_events VALUES ('学生', 1, NULL, '{"problem": "mixed", "step": "answer", "correct": true, "kcs": ["add", "multiply"], "view": null, "unit": null, "time": 1700000040.0, "event_id": null}', NULL, NULL);
INSERT INTO ckt_format VALUES (1);
INSERT INTO ckt_states VALUES ('ada', '1ea77f911be0d5f791c9daa1c6765da0', 3, '\x9c1f394087a6666f726d617401ab66696e6765727072696e74d9203165613737663931316265306435663739316339646161316336373635646130a762656c6965667382a361646492cb3fee8ec132b210a5cb3fee8ec132b210a5a86d756c7469706c7992cb3fd2fab4152fab42cb3fd2fab4152fab42a673657276656481a56d6978656401a6726563656e749194a56d69786564a1310191a6616e73776572a873657276696e677301a4666f726d80');
INSERT INTO ckt_states VALUES ('学生', '1ea77f911be0d5f791c9daa1c6765da0', 2, '\x28c4c95587a6666f726d617401ab66696e6765727072696e74d9203165613737663931316265306435663739316339646161316336373635646130a762656c6965667382a361646492cb3feff78548eda852cb3feff78548eda852a86d756c7469706c7992cb3fe8181818181818cb3fe8181818181818a673657276656481a56d6978656401a6726563656e749194a56d69786564c00291a6616e73776572a873657276696e677302a4666f726d80');
INSERT INTO ckt_students VALUES ('ada', 1926795971141967494, 3);
INSERT INTO ckt_students VALUES ('学生', 3201471456838434737, 2);
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_pkey PRIMARY KEY (student, "position");
ALTER TABLE ONLY ckt_events
    ADD CONSTRAINT ckt_events_student_event_id_key UNIQUE (student, event_id);
ALTER TABLE ONLY ckt_states
    ADD CONSTRAINT ckt_states_pkey PRIMARY KEY (student, fingerprint);
ALTER TABLE ONLY ckt_students
    ADD CONSTRAINT ckt_students_pkey PRIMARY KEY (student);
