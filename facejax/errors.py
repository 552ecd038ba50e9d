"""The errors that a user can act on. Commands print them as one line and exit with status 2."""


class FacejaxError(Exception):
    """Something is wrong with the input, the settings or the stored files."""


class PhotoError(FacejaxError):
    """One photograph cannot be used. Work on many photographs reports it and goes on."""


class TrainingError(FacejaxError):
    """Training went wrong and was stopped."""


class DownloadError(FacejaxError):
    """A file that facejax needs is missing, and could not be downloaded."""
