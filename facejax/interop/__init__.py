"""Other people's weights and files: dlib's, timm's and MATLAB's."""
