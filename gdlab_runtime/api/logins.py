"""Default login names of operating systems and hosted services, which identify no student."""

import re

GENERIC_LOGINS = (
    "jovyan|root|user|username|admin|administrator|student|guest|owner|default|nobody|ubuntu|debian"
    "|pi|ec2-user|ec2|azureuser|sagemaker-user|sagemaker|studio-lab-user|vscode|codespace|colab"
    "|jupyter|runner|coder|docker|mambauser|web_user|pyodide|pc|home|hp|dell|lenovo|asus|acer"
    "|utilisateur|usuario|benutzer"
)


def is_generic_login(login: str) -> bool:
    """Return whether `login` is one of `GENERIC_LOGINS`, in any case."""
    return re.fullmatch(GENERIC_LOGINS, login, re.IGNORECASE) is not None
