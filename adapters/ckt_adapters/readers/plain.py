"""The plain log, under our names for its columns or other people's."""

from ckt_adapters.readers.tabular import Format

SYNONYMS = {
    "student": [
        "student student_id user user_id learner learner_id anon_student_id pupil pupil_id",
        "uid sid stu_id username student_name learner_name actor subject_id participant "
        "participant_id",
    ],
    "correct": [
        "correct is_correct correctness outcome answered_correctly correct_first_attempt",
        "success score result",
    ],
    "kcs": [
        "kcs kc kc_id kc_ids kc_name kc_names skill skills skill_id skill_ids skill_name "
        "skill_names knowledge_component knowledge_components",
        "concept concepts concept_id concept_ids",
    ],
    "problem": [
        "problem problem_id problem_name",
        "item item_id question question_id exercise exercise_id task task_id",
    ],
    "step": ["step step_id step_name"],
    "view": ["view view_id problem_view"],
    "attempt": ["attempt attempt_number attempt_no attempt_num attempt_at_step"],
    "unit": ["unit unit_id unit_name problem_hierarchy"],
    "time": [
        "time timestamp datetime",
        "answered_at submitted_at event_time ts time_ms timestamp_ms unix_time",
        "created_at start_time",
    ],
    "date": ["date"],
    "order": ["order order_id", "sequence_number seq"],
    "event_id": ["event_id"],
}

PLAIN = Format(name="plain log", synonyms=SYNONYMS)
