# From the top of the checkout: docker build -f deploy/Dockerfile -t cvdist .
ARG BASE=python:3.14-slim
FROM $BASE
COPY pyproject.toml README.md /source/
COPY cvdist /source/cvdist
RUN pip install --no-cache-dir "/source[bayes]" \
    && useradd --uid 10001 --create-home cvdist \
    && install -d -o cvdist /data
USER 10001
WORKDIR /data
CMD ["cvdist", "--help"]
