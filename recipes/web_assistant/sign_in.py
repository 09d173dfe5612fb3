"""Who is calling. This demo gives each user a secret link: put your own sign-in in `current_user`."""

import secrets

from database import Database
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import RedirectResponse

COOKIE = "assistant_sign_in"

router = APIRouter()


def current_user(request: Request) -> str:
    """The id of the signed-in user, which is also the id of their conversation."""
    return owner_of(request.app.state.database, request.cookies.get(COOKIE, ""))


def owner_of(database: Database, token: str) -> str:
    if rows := database.run("SELECT user FROM sign_ins WHERE token = ?", token):
        return rows[0][0]
    raise HTTPException(401, "To sign in, open one of the links that the server printed.")


def sign_in_link(database: Database, user: str) -> str:
    database.run("INSERT OR IGNORE INTO sign_ins VALUES (?, ?)", user, secrets.token_hex(16))
    [(token,)] = database.run("SELECT token FROM sign_ins WHERE user = ?", user)
    return f"/sign-in/{token}"


@router.get("/sign-in/{token}")
def sign_in(token: str, request: Request) -> RedirectResponse:
    owner_of(request.app.state.database, token)
    response = RedirectResponse("/", 303)
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response
