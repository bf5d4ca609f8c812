from django.conf import settings
from django.contrib.auth.decorators import user_passes_test
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.http import Http404
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from ckt_adapters.stores import open_store
from ckt_engine import Engine
from ckt_engine.selectors import ExpectedGain, FewestUnmastered
from tutor.curriculum import ANSWERS, MODEL
from tutor.models import Attempt

# One engine for the process. Its store is in the tutor's own database.
ENGINE = Engine(MODEL, store=open_store(settings.DATABASE))
ARMS = {"a": ExpectedGain(), "b": FewestUnmastered()}

for_teachers = user_passes_test(lambda user: user.is_staff)


def practise(request, lesson):
    student = str(request.user.pk)
    return page(
        request,
        "practise.html",
        lesson,
        decision=next_problem(ENGINE, request.user, lesson),
        progress=ENGINE.progress(student, lesson=lesson),
        history=ENGINE.history(student)[-10:],
    )


@require_POST
@transaction.atomic
def answer(request, lesson):
    engine = ENGINE.using(connection.connection)
    student, typed = str(request.user.pk), request.POST.get("typed", "").strip()
    # The browser is not trusted to say what was asked, and a form may be sent twice.
    decision = next_problem(engine, request.user, lesson)
    if decision.problem and request.POST.get("asked") == f"{decision.view}/{decision.steps[0]}":
        step, event_id = decision.steps[0], request.POST["asked"]
        engine.observe(
            student,
            decision.problem,
            step,
            typed == ANSWERS[decision.problem, step],
            view=decision.view,
            event_id=event_id,
            learn=lesson != "placement",
            meta={"arm": arm_of(request.user)},
        )
        Attempt.objects.get_or_create(student=student, event_id=event_id, defaults={"typed": typed})
    return redirect("practise", lesson)


@for_teachers
def overview(request, lesson):
    users = {str(user.pk): user for user in User.objects.order_by("username")}
    standings = ENGINE.overview(list(users), lesson=known(lesson))
    return page(request, "class.html", lesson, rows=[(users[pk], standings[pk]) for pk in users])


@for_teachers
@require_POST
def override(request, lesson):
    student, kc = str(get_object_or_404(User, pk=request.POST["student"]).pk), request.POST["kc"]
    reason = f"set by {request.user.username}"
    if "reset" in request.POST:
        ENGINE.reset(student, [kc], reason=reason)
    else:
        ENGINE.assign(student, kc, mastered=True, reason=reason)
    return redirect("overview", lesson)


def next_problem(engine, user, lesson):
    selector = ARMS[arm_of(user)]
    return engine.select(
        str(user.pk), lesson=known(lesson), selector=selector, resume=True, review=True
    )


def arm_of(user):
    return "ab"[user.pk % 2]


def known(lesson):
    if lesson not in MODEL.lessons:
        raise Http404
    return lesson


def page(request, template, lesson, **values):
    common = {"user": request.user, "lesson": lesson, "lessons": MODEL.lessons}
    return render(request, template, common | values)
