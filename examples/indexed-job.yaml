# One MPI job on three pods, with no ssh and no operator. The image needs Dunlin and the program.
#
#     kubectl create secret generic mpi-job --from-literal=secret="$(openssl rand -hex 32)"
#     kubectl apply -f indexed-job.yaml
#     kubectl logs -f -l job-name=mpi-job,batch.kubernetes.io/job-completion-index=0

# It gives each pod a name: the first is mpi-job-0.mpi-job.
apiVersion: v1
kind: Service
metadata:
  name: mpi-job
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: mpi-job
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mpi-job
spec:
  completionMode: Indexed
  completions: 3 # these two and --nnodes must agree
  parallelism: 3
  backoffLimit: 0 # a pod cannot join a job that has started
  template:
    spec:
      subdomain: mpi-job
      restartPolicy: Never
      terminationGracePeriodSeconds: 40 # ranks that handle SIGTERM get 30 s
      containers:
        - name: mpi
          image: registry.example.com/program:1
          command:
            - mpiexec
            - --rendezvous=mpi-job-0.mpi-job
            - --nnodes=3
            - --secret-file=/run/secrets/mpi-job/secret
            - -ppn=2
            - program
          resources:
            limits:
              cpu: 2
              memory: 4Gi
          volumeMounts:
            - name: secret
              mountPath: /run/secrets/mpi-job
              readOnly: true
      volumes:
        - name: secret
          secret:
            secretName: mpi-job
