"""No expression here has a type that shows an Error."""

from typing import Annotated

import app
from fastapi import APIRouter, Depends

router = APIRouter(dependencies=[Depends(app.RequireRole())])  # error: error-unseen


@router.get("/")
def read(
    user: Annotated[str, Depends(app.auth)],  # error: error-unseen
    admin: Annotated[str, Depends(app.RequireRole())],  # error: error-unseen
    guest: Annotated[str, Depends(app.strict_auth)],
) -> str:
    return "secret"
