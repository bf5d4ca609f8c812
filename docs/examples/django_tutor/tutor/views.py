from django import forms
from django.contrib.auth.decorators import user_passes_test
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from ckt_engine.maintenance import summarise_class
from tutor.curriculum import MODEL
from tutor.database import with_engine
from tutor.models import Attempt

for_teachers = user_passes_test(lambda user: user.is_staff)


class AnswerForm(forms.Form):
    typed = forms.IntegerField(min_value=0, max_value=9999)


@with_engine
def practise(request, engine):
    student, last = str(request.user.pk), request.user.attempt_set.last()
    decision = engine.select(student, placement=True, limit=8, resume=True)
    if not (testing := decision.status != "placed"):
        engine.place(student)  # Only the first call does anything.
        decision = engine.select(student, lessons=MODEL.lessons, review=True, resume=True)
    if last and last.may_retry:
        ask = Attempt(problem=last.problem, step=last.step, view=last.view, number=2)
    elif ask := decision.problem:
        ask = Attempt(problem=ask, step=decision.steps[0], view=decision.view, testing=testing)

    # The browser is not trusted to say what was asked, and a form may be sent twice.
    sent = ask and request.POST.get("asked") == ask.event_id
    form = AnswerForm(request.POST if sent else None)
    if sent and ((passed := "pass" in request.POST) or form.is_valid()):
        ask.student, ask.typed = request.user, None if passed else form.cleaned_data["typed"]
        ids = {"view": ask.view, "event_id": ask.event_id}
        engine.observe(student, ask.problem, ask.step, ask.right, learn=not ask.testing, **ids)
        ask.save()
        return redirect("practise")
    shown = {"decision": decision, "ask": ask, "last": last, "form": form}
    return render(request, "practise.html", shown | {"progress": engine.progress(student)})


@for_teachers
@with_engine
def overview(request, engine):
    form = UserCreationForm(request.POST or None)
    if form.is_valid():
        form.save()
        return redirect("overview")
    users = {str(user.pk): user for user in User.objects.filter(is_staff=False)}
    found = summarise_class(engine, users.keys() & engine.students())
    rows = [(users.pop(row["student"]), row) for row in found["by_student"]]
    shown = {"found": found, "rows": rows, "not_started": users.values(), "form": form}
    return render(request, "class.html", shown)


@for_teachers
@require_POST
@with_engine
def override(request, engine):
    student, kc = str(get_object_or_404(User, pk=request.POST["student"]).pk), request.POST["kc"]
    if "reset" in request.POST:
        engine.reset(student, [kc], reason=f"by {request.user}")
    else:
        engine.assign(student, kc, mastered=True, reason=f"by {request.user}")
    return redirect("overview")
