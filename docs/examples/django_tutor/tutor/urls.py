from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from tutor import views

urlpatterns = [
    path("", views.practise, name="practise"),
    path("login/", LoginView.as_view(template_name="login.html")),
    path("logout/", LogoutView.as_view(next_page="/login/"), name="logout"),
    path("class/", views.overview, name="overview"),
    path("class/override/", views.override, name="override"),
]
