from django.contrib.auth.views import LoginView
from django.urls import path
from django.views.generic import RedirectView

from tutor import views

urlpatterns = [
    path("", RedirectView.as_view(url="/placement/")),
    path("login/", LoginView.as_view(template_name="login.html")),
    path("<lesson>/", views.practise, name="practise"),
    path("<lesson>/answer/", views.answer, name="answer"),
    path("<lesson>/class/", views.overview, name="overview"),
    path("<lesson>/class/override/", views.override, name="override"),
]
